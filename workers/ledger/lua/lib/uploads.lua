-- An upload, called ID:OWNER here, lasts while a spec uses it. With none it is idle, and soon goes.
-- One that only ended jobs use is spare: it is kept for retries until its owner needs the room.
local function uploads_of(spec) return string.gmatch(redis.call('HGET', key('spec-uploads'), spec) or '', '%S+') end
local function owner_of(upload) return string.match(upload, ':(.*)') end

local function tally(kind, field, change)
  local total = redis.call('HINCRBY', key(kind), field, change)
  if total <= 0 then redis.call('HDEL', key(kind), field) end
  return total
end

local function spare_if_unneeded(upload)
  if redis.call('HEXISTS', key('upload-needs'), upload) == 0 and not redis.call('ZSCORE', key('idle-uploads'), upload) then
    redis.call('ZADD', key('spare-uploads', owner_of(upload)), now, upload)
  end
end

local function not_spare(upload) redis.call('ZREM', key('spare-uploads', owner_of(upload)), upload) end

local function use_uploads(spec, owner, ids)
  redis.call('HSET', key('spec-uploads'), spec, table.concat(ids, ' '))
  for _, id in ipairs(ids) do tally('upload-uses', id .. ':' .. owner, 1) end
end

local function need_uploads(owner, ids)
  for _, id in ipairs(ids) do
    if tally('upload-needs', id .. ':' .. owner, 1) == 1 then not_spare(id .. ':' .. owner) end
  end
end

local function done_with_uploads(job)
  for id in uploads_of(job.spec) do
    local upload = id .. ':' .. job.owner
    if tally('upload-needs', upload, -1) <= 0 then spare_if_unneeded(upload) end
  end
end

local function launch_came(owner, ids)
  for _, id in ipairs(ids) do
    redis.call('ZREM', key('idle-uploads'), id .. ':' .. owner)
    spare_if_unneeded(id .. ':' .. owner)
  end
end

local function release_uploads(spec, owner)
  for id in uploads_of(spec) do
    local upload = id .. ':' .. owner
    -- Long due, unless a client has just said that another launch is on its way.
    if tally('upload-uses', upload, -1) <= 0 then redis.call('ZADD', key('idle-uploads'), 'NX', 0, upload) end
  end
  redis.call('HDEL', key('spec-uploads'), spec)
end

-- Returns how many parts it had.
local function drop_upload(upload)
  local parts = redis.call('HKEYS', key('upload', upload))
  for _, part in ipairs(parts) do
    tally('upload-bytes', owner_of(upload), 0 - redis.call('HSTRLEN', key('upload', upload), part))
  end
  redis.call('UNLINK', key('upload', upload), key('upload-keys', upload))
  redis.call('HDEL', key('refused-uploads'), upload)
  not_spare(upload)
  return #parts
end

-- Returns whether there may be more. Freeing a large one takes milliseconds, so they are counted.
local function drop_idle_uploads(before)
  local MAX_UPLOADS, MAX_PARTS = 100, 200
  local due = redis.call('ZRANGEBYSCORE', key('idle-uploads'), '-inf', before, 'LIMIT', 0, MAX_UPLOADS)
  local parts = 0
  for _, upload in ipairs(due) do
    if parts >= MAX_PARTS then return true end
    redis.call('ZREM', key('idle-uploads'), upload)
    if redis.call('HEXISTS', key('upload-uses'), upload) == 0 then
      parts = parts + drop_upload(upload)
    else
      spare_if_unneeded(upload)
    end
  end
  return #due == MAX_UPLOADS
end
