-- Creates the jobs that do not exist yet. Needs no lease: any worker may admit.
-- Returns the ids whose key is taken by another spec. Each of `input.jobs` is a list of:
--   1. its id
--   2. its `about` field, as JSON
--   3. the params, envs and `after` that it does not share with other jobs, as JSON
--   4. the index of its spec in `input.shared`
--   5. its digest
--   6. optionally {after, named, reason, message}. `after` holds the ids of its dependencies, and
--      `named` is true if the job gave them by name or key. With a `reason` the job is rejected.
-- uses: jobs uploads
if redis.call('ZSCORE', key('handled'), input.command) then return {} end
redis.call('SADD', key('owners'), input.owner)
redis.call('HSETNX', meta, 'format', input.format)

local places_left = input.max_queued and input.max_queued - redis.call('ZCARD', key('index', 'queued', input.owner))

-- Returns why the job can never run, if one of its dependencies has already failed.
local function await(id, dependencies, fields)
  local pending, absent = {}, {}
  for _, other in ipairs(dependencies) do
    local state = redis.call('HGET', key('job', other), 'state')
    if ENDED[state] and state ~= 'succeeded' then return failed_dependency(load(other)) end
    if not ENDED[state] then pending[#pending + 1] = other end
    if not state then absent[#absent + 1] = other end
  end
  for _, other in ipairs(pending) do redis.call('RPUSH', key('dependents', other), id) end
  if #pending > 0 then fields.held, fields.awaits = 'after', #pending end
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
  local failure = more.after and await(id, more.after, fields)
  if failure then return 'cancelled', 'DependencyFailed', failure end
  places_left = places_left and places_left - 1
  return 'queued'
end

local order = redis.call('HINCRBY', meta, 'order', #input.jobs) - #input.jobs
local ids, conflicts, uses, nothing = {}, {}, {}, {}
for _, given in ipairs(input.jobs) do
  local id, about, own, digest = given[1], given[2], given[3], given[5]
  local shared = input.shared[given[4] + 1]
  ids[#ids + 1] = id
  local known = redis.call('HMGET', key('job', id), 'state', 'digest')
  if not known[1] then
    if not uses[shared.spec] and redis.call('HSETNX', key('specs'), shared.spec, shared.json) == 1 then
      redis.call('HSET', key('shapes'), shared.spec, shared.shape)
      if shared.uploads then use_uploads(shared.spec, input.owner, shared.uploads) end
    end
    uses[shared.spec] = (uses[shared.spec] or 0) + 1
    if shared.uploads then need_uploads(input.owner, shared.uploads) end
    order = order + 1
    local plan = string.format('{"order":%.0f,"queued_at":%s,"line":"%s","spec":"%s"', order, now,
      shared.line, shared.spec) .. (own == '{}' and '' or ',' .. inside(own)) .. '}'
    redis.call('SADD', key('ids', string.sub(id, 1, 3)), id)
    if shared.group then redis.call('ZADD', key('index', 'group', shared.group), order, id) end
    local more = given[6] or nothing
    local fields = {
      about = about, plan = plan, priority = shared.priority, digest = digest ~= '' and digest,
      queue_timeout = shared.queue_timeout, after_ids = more.named and table.concat(more.after, ' '),
    }
    local state
    state, fields.reason, fields.message = first_state(id, more, fields)
    move({id = id, owner = input.owner, order = order, line = shared.line, spec = shared.spec}, state, fields)
  elseif (known[2] or '') ~= digest then
    conflicts[#conflicts + 1] = id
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
