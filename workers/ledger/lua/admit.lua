-- Creates the jobs that do not exist yet, as queued. Needs no lease: any worker may admit.
-- Returns the ids whose key is taken by another spec.
-- uses: jobs
if redis.call('ZSCORE', key('handled'), input.command) then return {} end
redis.call('SADD', key('owners'), input.owner)
redis.call('HSETNX', meta, 'format', input.format)

local order = redis.call('HINCRBY', meta, 'order', #input.jobs) - #input.jobs
local ids, conflicts, uses = {}, {}, {}
for _, given in ipairs(input.jobs) do
  local id, about, own, digest = given[1], given[2], given[3], given[5]
  local shared = input.shared[given[4] + 1]
  ids[#ids + 1] = id
  local known = redis.call('HMGET', key('job', id), 'state', 'digest')
  if not known[1] then
    if not uses[shared.spec] and redis.call('HSETNX', key('specs'), shared.spec, shared.json) == 1 then
      redis.call('HSET', key('shapes'), shared.spec, shared.shape)
    end
    uses[shared.spec] = (uses[shared.spec] or 0) + 1
    order = order + 1
    local plan = string.format('{"order":%.0f,"queued_at":%s,"line":"%s","spec":"%s"', order, now,
      shared.line, shared.spec) .. (own == '{}' and '' or ',' .. inside(own)) .. '}'
    redis.call('SADD', key('ids', string.sub(id, 1, 3)), id)
    if shared.group then redis.call('ZADD', key('index', 'group', shared.group), order, id) end
    local job = {id = id, owner = input.owner, order = order, line = shared.line, spec = shared.spec}
    move(job, given[6] and 'rejected' or 'queued', {
      about = about, plan = plan, priority = shared.priority, digest = digest ~= '' and digest,
      reason = given[6], message = given[7],
    })
  elseif (known[2] or '') ~= digest then
    conflicts[#conflicts + 1] = id
  end
end
for spec, count in pairs(uses) do redis.call('HINCRBY', key('spec-uses'), spec, count) end
redis.call('HDEL', key('inbox'), unpack(ids))
return conflicts
