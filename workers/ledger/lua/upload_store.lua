-- Stores an upload's keys, or one part, whose bytes are ARGV[5]. Needs no lease.
-- A part that would take its owner past `limit`, with no spare upload left to drop, is noted instead.
-- uses: uploads
local upload = input.id .. ':' .. input.owner
-- It is idle until a launch names it.
redis.call('ZADD', key('idle-uploads'), now, upload)
not_spare(upload)

if input.keys then
  for name, sealed in pairs(input.keys) do redis.call('HSET', key('upload-keys', upload), name, sealed) end
  redis.call('HDEL', key('refused-uploads'), upload)
  return
end

local more = #ARGV[5] - redis.call('HSTRLEN', key('upload', upload), input.part)
while more > 0 and (redis.call('HGET', key('upload-bytes'), input.owner) or 0) + more > tonumber(input.limit) do
  local oldest = redis.call('ZRANGE', key('spare-uploads', input.owner), 0, 0)[1]
  if not oldest then
    redis.call('HSET', key('refused-uploads'), upload, input.limit)
    return
  end
  drop_upload(oldest)
end
redis.call('HSET', key('upload', upload), input.part, ARGV[5])
tally('upload-bytes', input.owner, more)
