-- Loading and changing jobs. `move` is the only way to change a job's state.
-- uses: uploads tallies
local ABSENT_SECONDS = 120
-- A scheduler may claim a few heads of a line before it reads the line again.
local MAX_VISIBLE_POSITION = 3 * HEAD_LENGTH

local function load(id)
  local job = as_table(redis.call('HGETALL', key('job', id)))
  if not job.state then return nil end
  local plan = cjson.decode(job.plan)
  local about = cjson.decode(job.about)
  job.id, job.owner, job.group = id, about.owner, about.group ~= cjson.null and about.group or nil
  job.order, job.line, job.spec = plan.order, plan.line, plan.spec
  return job
end

-- A value of false removes the field.
local function store(job, fields)
  local set, unset = {}, {}
  for name, value in pairs(fields) do
    if value then
      set[#set + 1] = name
      set[#set + 1] = value
    elseif job[name] then
      unset[#unset + 1] = name
    end
    job[name] = value or nil
  end
  if #set > 0 then redis.call('HSET', key('job', job.id), unpack(set)) end
  if #unset > 0 then redis.call('HDEL', key('job', job.id), unpack(unset)) end
end

-- Stores `fields` and publishes the job as it then stands.
local function announce(job, type, fields)
  local function field(name)
    if fields[name] == nil then return job[name] end
    return fields[name]
  end
  fields.seq = (job.seq or 0) + 1
  local id = publish(type, '"job_id":"' .. job.id .. '","seq":' .. fields.seq .. ','
    .. inside(field('about')) .. ',"state":"' .. field('state')
    .. '","reason":' .. quoted(field('reason')) .. ',"message":' .. quoted(field('message'))
    .. ',"context":' .. quoted(field('context')) .. ',"attempt":' .. (field('attempt') or 0)
    .. ',"exit_code":' .. (field('exit_code') or 'null')
    .. ',"result":' .. (field('result') or 'null') .. ',"stale":false', job.owner)
  fields.events = job.events and job.events .. ' ' .. id or id
  store(job, fields)
end

-- A line holds one owner's waiting jobs of one shape: by priority, then in order of arrival.
local function sort_key(job) return string.format('%0' .. ORDER_DIGITS .. '.0f', job.order) .. job.id end
local function job_of_sort_key(text) return load(string.sub(text, ORDER_DIGITS + 1)) end

-- A new job that is far down its line changes nothing that a scheduler sees. Nor do later ones.
local behind = {}
local function out_of_sight(job)
  local priority = tonumber(job.priority or 0)
  if priority <= (behind[job.line] or -math.huge) then return true end
  if redis.call('ZRANK', key('line', job.line), sort_key(job)) < MAX_VISIBLE_POSITION then return false end
  behind[job.line] = priority
  return true
end

local announced = {}
local function join_line(job, new)
  redis.call('ZADD', key('line', job.line), 0 - (job.priority or 0), sort_key(job))
  if announced[job.line] or (new and out_of_sight(job)) then return end
  announced[job.line] = true
  if redis.call('HEXISTS', key('lines'), job.line) == 0 then
    local shape = redis.call('HGET', key('shapes'), job.spec)
    if job.avoid then shape = '{' .. inside(shape) .. ',"avoid":' .. job.avoid .. '}' end
    redis.call('HSET', key('lines'), job.line, shape)
  end
  redis.call('ZADD', key('changes'), redis.call('HINCRBY', meta, 'changes', 1), job.line)
  wake(TOPIC_LINES)
end

local function leave_line(job)
  local line = key('line', job.line)
  if redis.call('ZREM', line, sort_key(job)) == 1 and redis.call('EXISTS', line) == 0 then
    redis.call('HDEL', key('lines'), job.line)
    redis.call('ZREM', key('changes'), job.line)
    redis.call('DEL', key('verdicts', job.line))
    redis.call('ZADD', key('emptied'), redis.call('HINCRBY', meta, 'emptied', 1), job.line)
    announced[job.line] = nil
    if redis.call('HEXISTS', key('reservations'), job.line) == 1 then wake(TOPIC_LINES) end
  end
end

local function set_timer(action, id, time)
  redis.call('ZADD', key('timers'), time, action .. ':' .. id)
  wake(TOPIC_TIMERS)
end

-- A group with a cap has that many slots. Only a job with a slot is in its line or active, and
-- the others wait in `capped`. So a scheduler never sees a job that the cap would turn down.
local caps = {}
local function cap_of(job)
  if not job.group then return end
  local name = job.owner .. '\t' .. job.group
  if caps[name] == nil then
    local stored = redis.call('HGET', key('caps'), name)
    caps[name] = stored and {
      limit = tonumber(string.match(stored, '%d+')),
      slots = key('slots', name), waiting = key('capped', name),
    }
  end
  return caps[name]
end

local function wait_for_slot(job, cap)
  store(job, {held = 'cap'})
  redis.call('ZADD', cap.waiting, 0 - (job.priority or 0), sort_key(job))
end

-- Returns whether slots are still free and jobs still wait for them.
local function fill_slots(cap)
  for _ = 1, 200 do
    local first = redis.call('SCARD', cap.slots) < cap.limit and redis.call('ZPOPMIN', cap.waiting)[1]
    if not first then return false end
    local job = job_of_sort_key(first)
    if job and job.held == 'cap' then
      redis.call('SADD', cap.slots, job.id)
      store(job, {held = false})
      join_line(job)
    end
  end
  return true
end

local function leave_cap(job)
  local cap = cap_of(job)
  if not cap then return end
  redis.call('ZREM', cap.waiting, sort_key(job))
  if redis.call('SREM', cap.slots, job.id) == 1 then fill_slots(cap) end
end

-- For a queued job that waits for no other job, and for no backoff.
local function seek_line(job, new)
  if job.on_hold then
    store(job, {held = 'user'})
    return leave_cap(job)
  end
  local cap = cap_of(job)
  if cap and redis.call('SISMEMBER', cap.slots, job.id) == 0 then
    if redis.call('SCARD', cap.slots) >= cap.limit then return wait_for_slot(job, cap) end
    redis.call('SADD', cap.slots, job.id)
  end
  join_line(job, new)
end

-- A queued job that is `held` is in no line. docs/internals/redis-layout.md lists the causes.
local function move(job, state, fields)
  local new = not job.state
  if not new then redis.call('ZREM', key('index', job.state, job.owner), job.id) end
  redis.call('ZADD', key('index', state, job.owner), job.order, job.id)
  if job.state == 'queued' then
    leave_line(job)
    if job.expires then redis.call('ZREM', key('timers'), 'expire:' .. job.id) end
    fields.held, fields.awaits = false, false
  end
  fields.state = state
  fields.reason, fields.message = fields.reason or false, fields.message or false

  -- An attempt that never ran does not give the job more time to wait.
  local queue_timeout = fields.queue_timeout or job.queue_timeout
  if state == 'queued' and queue_timeout then
    fields.expires = job.expires or string.format('%.3f', now + queue_timeout)
    set_timer('expire', job.id, fields.expires)
  elseif state ~= 'starting' then
    fields.expires = false
  end

  if ENDED[state] then
    fields.ended_at = now
    tally_ending(key('tallies'), state, fields.reason)
    done_with_uploads(job)
    redis.call('ZADD', key('ended', (job.digest or fields.digest) and 'keyed' or 'plain'), now, job.id)
    if redis.call('EXISTS', key('dependents', job.id)) == 1 then set_timer('ended', job.id, now) end
  end
  announce(job, 'job.' .. state, fields)
  if state == 'queued' and not job.held then
    seek_line(job, new)
  elseif not (new or ACTIVE[state]) then
    leave_cap(job)
  end
end

local function release_job(job)
  store(job, {held = false, awaits = false})
  seek_line(job)
end

-- About how many small jobs could be loaded in the time that this one takes.
local function weight(job)
  return 1 + (#job.plan + #(job.after_ids or '') + #(job.absent or '') + #(job.placement or '')) / 4000
end

-- The first jobs of `input.ids`, which jobs_check.lua has cleared, and how many ids that covers.
-- Large jobs make it stop early, so that no script holds Redis for long.
local function requested_jobs()
  local jobs, left = {}, 200
  for count, id in ipairs(input.ids) do
    local job = load(id)
    if job then jobs[#jobs + 1] = job end
    left = left - (job and weight(job) or 1)
    if left <= 0 then return jobs, count end
  end
  return jobs, #input.ids
end

-- Whether the context has a worker with a current view of its cluster.
local function is_ready(name)
  local lease, ready = unpack(redis.call('HMGET', key('context', name), 'lease', 'ready'))
  return ready == '1' and lease == redis.call('GET', key('lease', name))
end

-- Tells the context's leader to look at the job's stop request.
local function ask_to_stop(job)
  redis.call('SADD', key('stopping', job.context), job.id .. ':' .. job.attempt)
  wake(TOPIC_STOPPING .. ':' .. job.context)
end

-- The job, if `input.attempt` of it is what this context is running.
local function own_attempt()
  require_lease()
  local job = load(input.id)
  if job and ACTIVE[job.state] and job.context == context
    and tonumber(job.attempt) == input.attempt then
    return job
  end
end
