-- Creates the jobs that do not exist yet. Needs no lease: any worker may admit.
-- Returns the ids whose key is taken by another spec. Each of `input.jobs` is a list of:
--   1. its id
--   2. its `about` field, as JSON
--   3. the params, envs and `after` that it does not share with other jobs, as JSON
--   4. the index of its spec in `input.shared`
--   5. its digest
--   6. optionally {after, named, reason, message}. `after` holds the ids of its dependencies, and
--      `named` is true if the job gave them by name or key. With a `reason` the job is rejected.
-- uses: jobs caps dependencies uploads
if redis.call('ZSCORE', key('handled'), input.command) then return {} end
redis.call('SADD', key('owners'), input.owner)
redis.call('HSETNX', meta, 'format', input.format)

local places_left = input.max_queued and input.max_queued - redis.call('ZCARD', key('index', 'queued', input.owner))

-- Returns a reason and a message, if the jobs that have already ended mean that this one never runs.
local function await(id, dependencies, fields)
  local pending, absent = {}, {}
  for _, other in ipairs(dependencies) do
    local state, reason = unpack(redis.call('HMGET', key('job', other), 'state', 'reason'))
    if ENDED[state] and state ~= 'succeeded' then
      if not fields.when then return unmet_by(load(other)) end
      if is_failure(state, reason) then fields.upstream_failed = 1 end
    end
    if not ENDED[state] then pending[#pending + 1] = other end
    if not state then absent[#absent + 1] = other end
  end
  if #pending == 0 then return unmet_when(fields) end
  for _, other in ipairs(pending) do redis.call('RPUSH', key('dependents', other), id) end
  fields.held, fields.awaits = fields.when and 'when' or 'after', #pending
  if fields.when then recheck_at(id, now + RECHECK_SECONDS) end
  if #absent > 0 then
    fields.absent = table.concat(absent, ' ')
    set_timer('absent', id, now + ABSENT_SECONDS)
  end
end

local function first_state(id, more, fields)
  if more.reason then return 'rejected', more.reason, more.message end
  if places_left and places_left <= 0 then
    return 'rejected', 'TooManyQueued',
      input.owner .. ' already has max_queued (' .. input.max_queued .. ') jobs waiting'
  end
  local reason, message = await(id, more.after or {}, fields)
  if reason then return 'cancelled', reason, message end
  places_left = places_left and places_left - 1
  return 'queued'
end

-- Most of a sweep's jobs only join a line behind one like them, so they skip `move` and share their
-- writes to sorted sets. A test holds that both ways store and publish the same.
local QUEUED = ',"state":"queued","reason":null,"message":null,"context":null,"attempt":0,'
  .. '"exit_code":null,"result":null,"stale":false'
local ZEROS = string.rep('0', ORDER_DIGITS)
local function follow(rest, job_key, id, order, about, plan, digest)
  local event = publish('job.queued', '"job_id":"' .. id .. '","seq":1,' .. inside(about) .. QUEUED, input.owner)
  redis.call('HSET', job_key, 'about', about, 'plan', plan, 'state', 'queued', 'seq', '1', 'events', event,
    unpack(rest.fields))
  if digest ~= '' then redis.call('HSET', job_key, 'digest', digest) end
  local index, line, n = rest.index, rest.line, #rest.index
  index[n + 1], index[n + 2] = order, id
  line[n + 1], line[n + 2] = rest.score, string.sub(ZEROS, #order + 1) .. order .. id
  places_left = places_left and places_left - 1
end

local function rest_of(shared)
  local fields = shared.priority and {'priority', shared.priority} or {}
  return {fields = fields, score = tostring(0 - (shared.priority or 0)), index = {}, line = {}}
end

local function indexes_of(shared)
  local indexes = {shared.group and key('index', 'group', shared.group)}
  for _, tag in ipairs(shared.tags or {}) do indexes[#indexes + 1] = key('index', 'tag', tag) end
  return indexes
end

local JOB, IDS = key('job', ''), key('ids', '')
local order = redis.call('HINCRBY', meta, 'order', #input.jobs) - #input.jobs
local ids, conflicts, uses, followers, nothing = {}, {}, {}, {}, {}
for _, given in ipairs(input.jobs) do
  local id, about, own, digest = given[1], given[2], given[3], given[5]
  local shared = input.shared[given[4] + 1]
  ids[#ids + 1] = id
  local job_key = JOB .. id
  if redis.call('HEXISTS', job_key, 'state') == 0 then
    if not uses[shared.spec] and redis.call('HSETNX', key('specs'), shared.spec, shared.json) == 1 then
      redis.call('HSET', key('shapes'), shared.spec, shared.shape)
      if shared.uploads then use_uploads(shared.spec, input.owner, shared.uploads) end
    end
    if shared.max_parallel and not uses[shared.spec] then
      set_cap(input.owner, shared.group, shared.max_parallel, true)
    end
    uses[shared.spec] = (uses[shared.spec] or 0) + 1
    if shared.uploads then need_uploads(input.owner, shared.uploads) end
    order = order + 1
    local place = string.format('%d', order)
    local plan = '{"order":' .. place .. ',"queued_at":' .. now .. ',"line":"' .. shared.line
      .. '","spec":"' .. shared.spec .. (own == '{}' and '"}' or '",' .. string.sub(own, 2))
    redis.call('SADD', IDS .. string.sub(id, 1, 3), id)
    local is_plain = not (given[6] or shared.when or shared.queue_timeout) and (places_left or 1) > 0
    if is_plain and followers[shared] then
      follow(followers[shared], job_key, id, place, about, plan, digest)
    else
      for _, index in ipairs(indexes_of(shared)) do redis.call('ZADD', index, order, id) end
      local more = given[6] or nothing
      local fields = {
        about = about, plan = plan, priority = shared.priority, digest = digest ~= '' and digest,
        queue_timeout = shared.queue_timeout, when = shared.when,
        after_ids = (more.named or shared.when) and more.after and table.concat(more.after, ' '),
      }
      local state
      state, fields.reason, fields.message = first_state(id, more, fields)
      local job = {id = id, owner = input.owner, group = shared.group, order = order, line = shared.line, spec = shared.spec}
      move(job, state, fields)
      if is_plain and not cap_of(job) then followers[shared] = rest_of(shared) end
    end
  elseif (redis.call('HGET', job_key, 'digest') or '') ~= digest then
    conflicts[#conflicts + 1] = id
  end
end
for shared, rest in pairs(followers) do
  if rest.index[1] then
    redis.call('ZADD', key('index', 'queued', input.owner), unpack(rest.index))
    redis.call('ZADD', key('line', shared.line), unpack(rest.line))
    for _, index in ipairs(indexes_of(shared)) do redis.call('ZADD', index, unpack(rest.index)) end
  end
end
-- A launch that gets somewhere is not what killed its earlier workers.
if next(uses) then redis.call('DEL', key('tries', input.command)) end
for spec, count in pairs(uses) do redis.call('HINCRBY', key('spec-uses'), spec, count) end
for _, shared in ipairs(input.shared) do
  if shared.uploads and uses[shared.spec] then launch_came(input.owner, shared.uploads) end
end
redis.call('HDEL', key('inbox'), unpack(ids))
return conflicts
