-- Notes that a worker cannot prove the context's identity, and waits for it to be forgotten.
-- Needs no lease. Returns the milliseconds left of another worker's lease, and the active jobs.
local WAITS_SECONDS = 30
local lease = redis.call('PTTL', key('lease', context))
if lease < 0 and redis.call('EXISTS', key('context', context)) == 1 then
  redis.call('HSET', key('context', context), 'awaited', now + WAITS_SECONDS)
end
return {lease, redis.call('SCARD', key('active', context))}
