-- What each owner holds, and has held in all: `gpus`, and `plain` jobs, which have no GPU.
local RUNS_AVERAGED = 20

local function held(kind, owner) return tonumber(redis.call('HGET', key('usage', kind), owner) or 0) end

-- `meter` is the total, and the time at which it was right.
local function seconds_used(meter, amount)
  local seconds, at = string.match(meter or '0 0', '(%S+) (%S+)')
  return string.format('%.3f', seconds + amount * math.max(0, now - at))
end

local function count_usage(job, sign)
  local placement, owner = cjson.decode(job.placement), job.owner
  local kind, amount = placement.gpus > 0 and 'gpus' or 'plain', math.max(placement.gpus, 1)
  local meters = key('usage', kind, 'seconds')
  local seconds = seconds_used(redis.call('HGET', meters, owner), held(kind, owner))
  redis.call('HSET', meters, owner, seconds .. ' ' .. now)
  if redis.call('HINCRBY', key('usage', kind), owner, sign * amount) == 0 then
    redis.call('HDEL', key('usage', kind), owner)
  end
  redis.call('ZADD', key('usage', 'changes'), now, owner)
  if sign > 0 then return end

  local ran = math.max(0, now - placement.placed_at)
  local typical = redis.call('HGET', meta, 'typical_run') or ran
  redis.call('HSET', meta, 'typical_run', typical + (ran - typical) / RUNS_AVERAGED)
  -- The owner's next job may be waiting for these GPUs in another context.
  if kind == 'gpus' and redis.call('SISMEMBER', key('usage', 'limited'), owner) == 1 then
    wake(TOPIC_LINES)
  end
end

-- The meters that have changed since `input.usage_since`. Without that, all that hold something.
local function usage()
  local changed = input.usage_since
    and redis.call('ZRANGEBYSCORE', key('usage', 'changes'), input.usage_since, '+inf')
  local kinds = {}
  for i, kind in ipairs({'gpus', 'plain'}) do
    kinds[i] = {}
    for _, owner in ipairs(changed or redis.call('HKEYS', key('usage', kind))) do
      local meter = redis.call('HGET', key('usage', kind, 'seconds'), owner)
      local amount = meter and held(kind, owner)
      if meter then table.insert(kinds[i], {owner, amount, seconds_used(meter, amount)}) end
    end
  end
  return {kinds[1], kinds[2], redis.call('HGET', meta, 'typical_run') or '0', now}
end
