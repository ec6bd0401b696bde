-- Setting a group's cap, and mending it. lib/jobs.lua keeps to it.
-- An entry of `caps` is the cap in force, and the `max_parallel` that was last submitted.
-- uses: jobs

-- Jobs that are already in their lines are dealt with when a scheduler claims them.
local function set_cap(owner, group, limit, submitted)
  local name = owner .. '\t' .. group
  local before = redis.call('HGET', key('caps'), name)
  local last = before and string.match(before, ' (%d+)') or 0
  -- A retry, or the rest of a submission, must not undo a change.
  if submitted and tonumber(last) == limit then return end
  redis.call('HSET', key('caps'), name, limit .. ' ' .. (submitted and limit or last))
  caps[name] = nil
  local cap = cap_of({owner = owner, group = group})
  for state in pairs(before and {} or ACTIVE) do
    for _, id in ipairs(redis.call('ZINTER', 2, key('index', state, owner), key('index', 'group', group))) do
      redis.call('SADD', cap.slots, id)
    end
  end
  return fill_slots(cap)
end

-- Takes a job out of its line if it should not be there, and returns whether it did. The cap may
-- have been lowered, a job of higher priority may have come, or release 1 may have put it there.
local function turn_back(job)
  local cap = cap_of(job)
  if job.on_hold then
    leave_line(job)
    seek_line(job)
    return true
  end
  if not cap then return false end
  redis.call('SADD', cap.slots, job.id)
  local next_score = redis.call('ZRANGE', cap.waiting, 0, 0, 'WITHSCORES')[2]
  local is_outranked = next_score and tonumber(next_score) < 0 - (job.priority or 0)
  if redis.call('SCARD', cap.slots) <= cap.limit and not is_outranked then return false end
  leave_line(job)
  wait_for_slot(job, cap)
  redis.call('SREM', cap.slots, job.id)
  fill_slots(cap)
  return true
end

-- Release 1 ends a job and leaves its slot taken. A cap goes with its group's last job.
local function mend_cap(name)
  local owner, group = string.match(name, '^(.-)\t(.*)$')
  local cap = cap_of({owner = owner, group = group})
  if redis.call('EXISTS', key('index', 'group', group)) == 0 then
    redis.call('UNLINK', cap.slots, cap.waiting)
    return redis.call('HDEL', key('caps'), name)
  end
  for _, id in ipairs(redis.call('SRANDMEMBER', cap.slots, 20)) do
    local state = redis.call('HGET', key('job', id), 'state')
    if not state or ENDED[state] then redis.call('SREM', cap.slots, id) end
  end
  fill_slots(cap)
end
