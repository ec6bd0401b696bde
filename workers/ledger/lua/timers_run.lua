-- Acts on the timers that are due, a few at a time. Needs no lease.
-- Returns the seconds until the next, or nothing if there is none.
-- uses: jobs dependencies
local MAX_CHANGES = 200
local timers, left = key('timers'), MAX_CHANGES

local function give_up(job, reason, message)
  move(job, 'cancelled', {reason = reason, message = message})
end

-- All that the job waited for has ended.
local function settle(job)
  local reason, message = unmet_when(job)
  if reason then give_up(job, reason, message) else release_job(job) end
end

-- Each returns true if it has more to do.
local actions = {}

function actions.ready(job)
  if job.held == 'backoff' then release_job(job) end
end

function actions.expire(job)
  if job.state == 'queued' then
    move(job, 'failed', {reason = 'QueueTimeout', message = 'it did not start within its queue_timeout'})
  end
end

local function load_counted(id)
  local job = load(id)
  left = left - (job and weight(job) or 1)
  return job
end

function actions.ended(job)
  local dependents = key('dependents', job.id)
  repeat
    local id = redis.call('LPOP', dependents)
    if not id then return false end
    left = left - 1 / 4
    -- Not loaded each time, since a job that waits for thousands is large.
    local held = redis.call('HGET', key('job', id), 'held')
    if held == 'after' and job.state ~= 'succeeded' then
      give_up(load_counted(id), unmet_by(job))
    elseif held == 'after' or held == 'when' then
      if is_failure(job.state, job.reason) then redis.call('HSET', key('job', id), 'upstream_failed', 1) end
      if redis.call('HINCRBY', key('job', id), 'awaits', -1) == 0 then settle(load_counted(id)) end
    end
  until left <= 0
  return redis.call('EXISTS', dependents) == 1
end

-- A dependency may come in a later command of the same submission, but not much later.
function actions.absent(job)
  for id, after in string.gmatch(job.absent or '', '(%S+) ?()') do
    left = left - 1 / 10
    if redis.call('EXISTS', key('job', id)) == 0 then
      local command = string.match(redis.call('HGET', key('inbox'), id) or '', '^%S+')
      if command and redis.call('EXISTS', 'arq:job:' .. command) == 1 then
        set_timer('absent', job.id, now + ABSENT_SECONDS)
        return
      end
      -- Timers come due in the order of the list, so the job is near its start.
      redis.call('LREM', key('dependents', id), 1, job.id)
      if job.held == 'after' or job.held == 'when' then
        give_up(job, 'DependencyFailed', 'job ' .. id .. ' was never submitted')
      end
    end
    if left <= 0 and after <= #job.absent then
      store(job, {absent = string.sub(job.absent, after)})
      return true
    end
  end
  store(job, {absent = false})
end

-- Goes on from the first dependency that had not ended last time. Returns when to look again.
local function recheck(job)
  local checked = tonumber(job.checked or 0)
  for id in string.gmatch(string.sub(job.after_ids, checked + 1), '%S+') do
    local state, reason = unpack(redis.call('HMGET', key('job', id), 'state', 'reason'))
    -- One that is neither here nor expected has ended, and retention has removed it.
    local is_pending = not ENDED[state] and (state or job.absent)
    if is_pending or left <= 0 then
      store(job, {checked = checked})
      return is_pending and now + RECHECK_SECONDS or now
    end
    if state and is_failure(state, reason) and not job.upstream_failed then store(job, {upstream_failed = 1}) end
    checked, left = checked + #id + 1, left - 1 / 10
  end
  settle(job)
end

-- Returns true if more may be due.
local function run_rechecks()
  -- The other half is for the timers, which are more urgent.
  while left > MAX_CHANGES / 2 do
    local id = redis.call('ZRANGEBYSCORE', key('rechecks'), '-inf', now, 'LIMIT', 0, 1)[1]
    if not id then return false end
    local job = load_counted(id)
    local again = job and job.held == 'when' and recheck(job)
    if again then recheck_at(id, again) else redis.call('ZREM', key('rechecks'), id) end
  end
  return true
end

local is_behind = run_rechecks()
while left > 0 do
  local first = redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')
  if not first[1] then return is_behind and '0' or nil end
  if tonumber(first[2]) > tonumber(now) then return is_behind and '0' or tostring(first[2] - now) end
  redis.call('ZREM', timers, first[1])
  local action, id = string.match(first[1], '(%a+):(%x+)')
  local job = load_counted(id)
  if job and actions[action](job) then redis.call('ZADD', timers, now, first[1]) end
end
return '0'
