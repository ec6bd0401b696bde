-- An upload, called ID:OWNER here, lasts while a spec uses it. With none it is idle, and soon goes.
local function use_uploads(spec, owner, ids)
  redis.call('HSET', key('spec-uploads'), spec, table.concat(ids, ' '))
  for _, id in ipairs(ids) do redis.call('HINCRBY', key('upload-uses'), id .. ':' .. owner, 1) end
end

local function launch_came(owner, ids)
  for _, id in ipairs(ids) do redis.call('ZREM', key('idle-uploads'), id .. ':' .. owner) end
end

local function release_uploads(spec, owner)
  for id in string.gmatch(redis.call('HGET', key('spec-uploads'), spec) or '', '%S+') do
    local upload = id .. ':' .. owner
    if redis.call('HINCRBY', key('upload-uses'), upload, -1) <= 0 then
      redis.call('HDEL', key('upload-uses'), upload)
      -- Long due, unless a client has just said that another launch is on its way.
      redis.call('ZADD', key('idle-uploads'), 'NX', 0, upload)
    end
  end
  redis.call('HDEL', key('spec-uploads'), spec)
end

-- Returns whether there may be more. Freeing a large one takes milliseconds, so they are counted.
local function drop_idle_uploads(before)
  local MOST_UPLOADS, MOST_PARTS = 100, 200
  local due = redis.call('ZRANGEBYSCORE', key('idle-uploads'), '-inf', before, 'LIMIT', 0, MOST_UPLOADS)
  local parts = 0
  for _, upload in ipairs(due) do
    if parts >= MOST_PARTS then return true end
    redis.call('ZREM', key('idle-uploads'), upload)
    if redis.call('HEXISTS', key('upload-uses'), upload) == 0 then
      parts = parts + redis.call('HLEN', key('upload', upload))
      redis.call('UNLINK', key('upload', upload), key('upload-keys', upload))
    end
  end
  return #due == MOST_UPLOADS
end
