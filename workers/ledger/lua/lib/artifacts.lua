-- `artifacts:ID` names a job's artifacts, as `kept:NAME` or `writing:NAME`. Each value is JSON with
-- a `copy_id`, and `artifact:COPY` holds that copy's parts and the counters that it adds to.
local artifact_bytes = key('artifact-bytes')

local function copy_in(id, field)
  local record = redis.call('HGET', key('artifacts', id), field)
  return record and cjson.decode(record).copy_id
end

local function drop_copy(id, field)
  local copy_id = copy_in(id, field)
  if not copy_id then return end
  local copy = key('artifact', copy_id)
  local bytes, counters, in_bucket = unpack(redis.call('HMGET', copy, 'bytes', 'counters', 'in_bucket'))
  for _, counter in ipairs(bytes and cjson.decode(counters) or {}) do
    if redis.call('HINCRBY', artifact_bytes, counter, '-' .. bytes) <= 0 then
      redis.call('HDEL', artifact_bytes, counter)
    end
  end
  if in_bucket then redis.call('ZADD', key('artifact-deletions'), now, copy_id) end
  redis.call('UNLINK', copy)
  redis.call('HDEL', key('artifacts', id), field)
  for _, index in ipairs({'artifact-writes', 'artifact-logs:redis', 'artifact-logs:bucket'}) do
    redis.call('ZREM', key(index), id .. ':' .. field)
  end
  if redis.call('EXISTS', key('artifacts', id)) == 0 then redis.call('SREM', key('artifact-jobs'), id) end
end

-- `entry` is a member of one of the indexes above.
local function drop_entry(index, entry)
  drop_copy(string.match(entry, '^(.-):(.*)$'))
  redis.call('ZREM', key(index), entry)
end

local function drop_artifacts(id)
  if redis.call('SREM', key('artifact-jobs'), id) == 0 then return end
  for _, field in ipairs(redis.call('HKEYS', key('artifacts', id))) do drop_copy(id, field) end
end

-- Whole logs get the room that tails leave. Returns whether `more` bytes fit.
local function make_room_for_logs(more, limit)
  for _ = 1, 100 do
    local whole = redis.call('HGET', artifact_bytes, 'logs') or 0
    if whole + (redis.call('HGET', meta, 'log_bytes') or 0) + more <= limit then return true end
    local oldest = redis.call('ZRANGE', key('artifact-logs:redis'), 0, 0)[1]
    if not oldest then return false end
    drop_entry('artifact-logs:redis', oldest)
  end
  return false
end
