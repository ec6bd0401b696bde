-- Follows the prelude in the scripts that show a launcher the waiting lines.
local function front(line)
  return redis.call('ZRANGE', key('line', line), 0, input.depth - 1, 'WITHSCORES')
end

local function usage()
  return {redis.call('HGETALL', key('usage', 'gpus')), redis.call('HGETALL', key('usage', 'jobs'))}
end
