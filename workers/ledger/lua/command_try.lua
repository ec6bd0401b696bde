-- Notes that a process is trying a command again, or that it has outlived its try. Needs no lease.
-- At the start of a try it returns how many other processes have left their note behind.
local tries = key('tries', input.command)
if input.survived then return redis.call('SREM', tries, input.process) end
redis.call('SADD', tries, input.process)
redis.call('EXPIRE', tries, 86400)
return redis.call('SCARD', tries) - 1
