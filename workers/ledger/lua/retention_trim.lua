-- One small step of retention. Needs no lease. Returns 1 if there is more to do.
-- Only ended jobs are ever looked at, and a spec goes with the last job that uses it.
-- uses: artifacts caps jobs logs uploads
local MAX_JOBS, MAX_ENTRIES, RETRY_SECONDS = 100, 1000, 60
local more = 0

local MAX_EMPTIED = 20000

local function attempts_of(job) return cjson.decode('[' .. (job.attempts or '') .. ']') end

local function still_needed(job)
  if redis.call('EXISTS', key('dependents', job.id)) == 1 then return true end
  -- A worker that comes back deletes a pod only if it finds that the pod's attempt is over.
  for _, attempt in ipairs(attempts_of(job)) do
    local may_have_pods = attempt.outcome == 'abandoned' or attempt.context == job.context
    if may_have_pods and redis.call('SISMEMBER', key('contexts'), attempt.context) == 1
      and not is_ready(attempt.context) then
      return true
    end
  end
end

local function remove(job)
  redis.call('DEL', key('job', job.id))
  drop_logs(job.id)
  drop_artifacts(job.id)
  redis.call('ZREM', key('index', job.state, job.owner), job.id)
  redis.call('SREM', key('ids', string.sub(job.id, 1, 3)), job.id)
  if job.group then redis.call('ZREM', key('index', 'group', job.group), job.id) end
  for name, value in pairs(cjson.decode(job.about).tags or {}) do
    redis.call('ZREM', key('index', 'tag', name .. '=' .. value), job.id)
  end
  for _, attempt in ipairs(attempts_of(job)) do
    redis.call('ZREM', key('index', 'context', attempt.context), job.id)
  end
  if redis.call('HINCRBY', key('spec-uses'), job.spec, -1) <= 0 then
    for _, kind in ipairs({'spec-uses', 'specs', 'shapes'}) do redis.call('HDEL', key(kind), job.spec) end
    release_uploads(job.spec, job.owner)
  end
end

for kind, seconds in pairs({plain = input.jobs, keyed = input.keys}) do
  local ended = key('ended', kind)
  local due = redis.call('ZRANGEBYSCORE', ended, '-inf', now - seconds, 'LIMIT', 0, MAX_JOBS)
  if #due == MAX_JOBS then more = 1 end
  for _, id in ipairs(due) do
    local job = load(id)
    if job and ENDED[job.state] and still_needed(job) then
      redis.call('ZADD', ended, now - seconds + math.min(RETRY_SECONDS, seconds + 1), id)
    else
      redis.call('ZREM', ended, id)
      if job and ENDED[job.state] then remove(job) end
    end
  end
end

local stale = redis.call('ZRANGEBYSCORE', key('logged'), '-inf', now - input.logs, 'LIMIT', 0, MAX_JOBS)
for _, id in ipairs(stale) do drop_logs(id) end
if drop_oldest_logs(MAX_JOBS) or #stale == MAX_JOBS then more = 1 end

local STALLED_SECONDS = 900
for index, seconds in pairs({
  ['artifact-logs:redis'] = input.logs, ['artifact-logs:bucket'] = input.logs,
  ['artifact-writes'] = STALLED_SECONDS,
}) do
  local due = redis.call('ZRANGEBYSCORE', key(index), '-inf', now - seconds, 'LIMIT', 0, MAX_JOBS)
  for _, entry in ipairs(due) do drop_entry(index, entry) end
  if #due == MAX_JOBS then more = 1 end
end
make_room_for_logs(0, input.max_log_bytes)
-- Release 1 deletes a job and leaves its artifacts.
for _, id in ipairs(redis.call('SRANDMEMBER', key('artifact-jobs'), MAX_JOBS)) do
  if redis.call('EXISTS', key('job', id)) == 0 then drop_artifacts(id) end
end

for _, name in ipairs(redis.call('HRANDFIELD', key('caps'), 20)) do mend_cap(name) end

-- The last event always stays: the next one's id follows from it, and so do readers' cursors.
local length = redis.call('XLEN', events)
local oldest = redis.call('XRANGE', events, '-', '+', 'COUNT', 1)[1]
local horizon = (now - input.events) * 1000
local function too_old(entry) return tonumber(string.match(entry[1], '%d+')) < horizon end
if oldest and (length > input.max_events or too_old(oldest)) then
  local count = 0
  for _, entry in ipairs(redis.call('XRANGE', events, '-', '+', 'COUNT', MAX_ENTRIES)) do
    if length - count == 1 or not (length - count > input.max_events or too_old(entry)) then break end
    count = count + 1
  end
  redis.call('XTRIM', events, 'MAXLEN', length - count)
  if count == MAX_ENTRIES then more = 1 end
end

for _, name in ipairs(redis.call('SMEMBERS', key('contexts'))) do
  redis.call('ZREMRANGEBYSCORE', key('fences', name), '-inf', now)
end

-- A scheduler that has fallen further behind finds out by itself that a line is empty.
redis.call('ZREMRANGEBYRANK', key('emptied'), 0, -MAX_EMPTIED - 1)

-- What is left of commands. While any waits, its `time` must not come to look like a replay's.
if redis.call('EXISTS', key('commands')) == 1 then return more end
redis.call('DEL', key('turns'))
-- Only now, too, is it sure that no launch which needs an idle upload is waiting.
if drop_idle_uploads(now - input.uploads) then more = 1 end
local old = redis.call('ZRANGEBYSCORE', key('handled'), '-inf', now - input.commands,
  'WITHSCORES', 'LIMIT', 0, MAX_ENTRIES)
if #old > 0 then
  redis.call('ZREMRANGEBYRANK', key('handled'), 0, #old / 2 - 1)
  redis.call('HSET', meta, 'forgotten', old[#old])
  more = 1
end
-- A refused launch's entries lead to the refusal, for as long as that is kept.
local removed = 0
local left = redis.call('HRANDFIELD', key('inbox'), MAX_ENTRIES, 'WITHVALUES')
for i = 1, #left, 2 do
  local arq_id = string.match(left[i + 1], '^%S*')
  if redis.call('EXISTS', 'arq:job:' .. arq_id, key('reply', string.sub(arq_id, #prefix + 2))) == 0 then
    removed = removed + redis.call('HDEL', key('inbox'), left[i])
  end
end
return removed == MAX_ENTRIES and 1 or more
