-- Acts on the timers that are due, a few at a time. Needs no lease.
-- Returns the seconds until the next, or nothing if there is none.
-- uses: jobs
local MAX_CHANGES = 200
local timers, left = key('timers'), MAX_CHANGES

local function give_up(job, why)
  move(job, 'cancelled', {reason = 'DependencyFailed', message = why})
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
    if redis.call('HGET', key('job', id), 'held') == 'after' then
      if job.state ~= 'succeeded' then
        give_up(load_counted(id), failed_dependency(job))
      elseif redis.call('HINCRBY', key('job', id), 'awaits', -1) == 0 then
        release_job(load_counted(id))
      end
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
      if job.held == 'after' then give_up(job, 'job ' .. id .. ' was never submitted') end
    end
    if left <= 0 and after <= #job.absent then
      store(job, {absent = string.sub(job.absent, after)})
      return true
    end
  end
  store(job, {absent = false})
end

while left > 0 do
  local first = redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')
  if not first[1] then return nil end
  if tonumber(first[2]) > tonumber(now) then return tostring(first[2] - now) end
  redis.call('ZREM', timers, first[1])
  local action, id = string.match(first[1], '(%a+):(%x+)')
  local job = load_counted(id)
  if job and actions[action](job) then redis.call('ZADD', timers, now, first[1]) end
end
return '0'
