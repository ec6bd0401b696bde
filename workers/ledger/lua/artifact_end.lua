-- Ends a write. With a `record` it becomes visible, and without one it is dropped. Needs no lease.
-- Returns whether it is kept.
-- uses: artifacts
local writing, kept = 'writing:' .. input.name, 'kept:' .. input.name
if copy_in(input.id, kept) == input.copy_id then return 1 end
if copy_in(input.id, writing) ~= input.copy_id then
  -- Its object may have reached the bucket after the write was dropped.
  if input.in_bucket then redis.call('ZADD', key('artifact-deletions'), now, input.copy_id) end
  return 0
end
if not input.record then
  drop_copy(input.id, writing)
  return 0
end
drop_copy(input.id, kept)
redis.call('HSET', key('artifacts', input.id), kept, input.record)
redis.call('HDEL', key('artifacts', input.id), writing)
redis.call('ZREM', key('artifact-writes'), input.id .. ':' .. writing)
if input.kind == 'log' then
  redis.call('ZADD', key('artifact-logs', input.in_bucket and 'bucket' or 'redis'), now, input.id .. ':' .. kept)
end
return 1
