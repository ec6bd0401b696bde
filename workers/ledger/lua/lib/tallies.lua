-- The counts behind /metrics. They are in Redis so that a restart or a takeover loses none.
local MAX_TALLIES = 500

-- Kubernetes may give any word as a reason.
local function tally_ending(hash, how, reason)
  local field = 'ended ' .. how .. ' ' .. (reason or '')
  if redis.call('HINCRBY', hash, field, 1) == 1 and redis.call('HLEN', hash) > MAX_TALLIES then
    redis.call('HDEL', hash, field)
    redis.call('HINCRBY', hash, 'ended ' .. how .. ' Other', 1)
  end
end

-- Bucket N takes what lasted up to 2^N seconds.
local function tally_time(what, since)
  local seconds = math.max(now - since, 0.001)
  local hash = key('tallies', context)
  redis.call('HINCRBY', hash, string.format('%s %d', what, math.ceil(math.log(seconds) / math.log(2))), 1)
  redis.call('HINCRBY', hash, what .. ' millis', math.floor(seconds * 1000 + 0.5))
end
