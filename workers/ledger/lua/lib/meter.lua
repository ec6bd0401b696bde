-- GPU time by model and owner, for `broker usage`. broker/query/usage.py reads it, and says how.
-- Each tier is the seconds that one bucket covers, and how long its buckets are kept.
local TIERS = {{1, 600}, {60, 6 * 3600}, {3600, 93 * 86400}, {86400, 1100 * 86400}}
-- Kubernetes gives whole seconds, so within this the ledger's own times are the better ones.
local SLACK_SECONDS = 2

local function millis(seconds) return math.floor(seconds * 1000) end

-- From `time` on, which may be long past, the job's owner holds `sign` times its GPUs more.
local function meter(job, placement, sign, time)
  local series = string.match(placement.accelerators, '(.*):') .. '\t' .. job.owner
  local change, at, present = sign * placement.gpus, millis(time), millis(now)
  if at < (redis.call('HGET', meta, 'metered') or math.huge) * 1000 then
    redis.call('HSET', meta, 'metered', math.floor(time))
  end

  local total = redis.call('HGET', key('usage', 'total'), series)
  local gpus, used, since = string.match(total or '0 0 0', '(%S+) (%S+) (%S+)')
  used = used + gpus * (present - since) + change * (present - at)
  redis.call('HSET', key('usage', 'total'), series, string.format('%d %d %d', gpus + change, used, present))

  for _, tier in ipairs(TIERS) do
    local step, kept = tier[1], tier[2]
    local start = math.floor(time / step) * step
    local bucket = key('usage', step, start)
    local before = redis.call('HGET', bucket, series)
    local slope, offset = string.match(before or '0 0', '(%S+) (%S+)')
    redis.call('HSET', bucket, series,
      string.format('%d %d', slope + change, offset + change * (start * 1000 - at)))
    -- With a margin, for a reader that has just chosen this bucket.
    if not before then redis.call('EXPIREAT', bucket, start + step + kept + 60) end
  end
end

local function start_meter(job, placement)
  if placement.gpus == 0 or job.metered then return end
  meter(job, placement, 1, now)
  store(job, {metered = now})
end

-- `bound` is when the pods say that they had nodes. It differs from what the ledger saw if they
-- waited for one, or if no worker was watching. Its length counts for more than its clock.
local function stop_meter(job, bound)
  local placement = cjson.decode(job.placement)
  if placement.gpus == 0 then return end
  local from, to = job.metered, now
  if bound then
    local length = math.max(0, math.min(bound.seconds or now - bound.start, now - placement.placed_at))
    if not from or math.abs(now - from - length) > SLACK_SECONDS then
      if from then meter(job, placement, -1, from) end
      from = math.max(placement.placed_at, math.min(bound.start, now - length))
      to = math.min(from + length, now)
      meter(job, placement, 1, from)
    end
  end
  if from then meter(job, placement, -1, to) end
end
