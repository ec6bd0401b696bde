-- Follows the prelude in the scripts that change jobs. `move` is the only way to change a state.
local ENDED = {succeeded = true, failed = true, cancelled = true, rejected = true}
local ACTIVE = {starting = true, running = true}
local ORDER_DIGITS = 12

local function load(id)
  local job = as_table(redis.call('HGETALL', key('job', id)))
  if not job.state then return nil end
  local plan = cjson.decode(job.plan)
  job.id, job.owner = id, cjson.decode(job.about).owner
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
    .. ',"result":' .. (field('result') or 'null') .. ',"stale":false')
  fields.events = job.events and job.events .. ' ' .. id or id
  store(job, fields)
end

-- A line holds one owner's waiting jobs of one shape: by priority, then in order of arrival.
local function ticket(job) return string.format('%0' .. ORDER_DIGITS .. '.0f', job.order) .. job.id end
local function job_of_ticket(text) return load(string.sub(text, ORDER_DIGITS + 1)) end

local announced = {}
local function join_line(job)
  redis.call('ZADD', key('line', job.line), 0 - (job.priority or 0), ticket(job))
  if announced[job.line] then return end
  announced[job.line] = true
  if redis.call('HEXISTS', key('lines'), job.line) == 0 then
    redis.call('HSET', key('lines'), job.line, redis.call('HGET', key('shapes'), job.spec))
  end
  redis.call('ZADD', key('changes'), redis.call('HINCRBY', meta, 'changes', 1), job.line)
  wake('lines')
end

local function leave_line(job)
  local line = key('line', job.line)
  if redis.call('ZREM', line, ticket(job)) == 1 and redis.call('EXISTS', line) == 0 then
    redis.call('HDEL', key('lines'), job.line)
    redis.call('ZREM', key('changes'), job.line)
    redis.call('DEL', key('verdicts', job.line))
    announced[job.line] = nil
  end
end

local function move(job, state, fields)
  if job.state then redis.call('ZREM', key('index', job.state, job.owner), job.id) end
  redis.call('ZADD', key('index', state, job.owner), job.order, job.id)
  if job.state == 'queued' then leave_line(job) end
  fields.state = state
  fields.reason, fields.message = fields.reason or false, fields.message or false
  if ENDED[state] then
    fields.ended_at = now
    redis.call('ZADD', key('ended', (job.digest or fields.digest) and 'keyed' or 'plain'), now, job.id)
  end
  announce(job, 'job.' .. state, fields)
  if state == 'queued' then join_line(job) end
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
