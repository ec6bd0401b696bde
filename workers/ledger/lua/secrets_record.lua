-- Records that secrets are now in this context, or no longer are. Never their values.
-- A change with no record leaves no trace. One with no event is a launch command's own secret,
-- which is listed with its jobs until it goes.
require_lease()
for _, change in ipairs(input.changes) do
  local field, lent = change.name .. '/' .. context, change.name .. '/' .. input.owner
  if change.record then
    redis.call('HSET', key('secrets', input.owner), field, change.record)
  else
    redis.call('HDEL', key('secrets', input.owner), field)
    redis.call('HDEL', key('launch-secrets', context), lent)
  end
  if change.jobs then redis.call('HSET', key('launch-secrets', context), lent, change.jobs) end
  if change.event then
    publish(change.event, '"context":' .. quoted(context) .. ',"owner":' .. quoted(input.owner)
      .. ',"name":' .. quoted(change.name), input.owner)
  end
end
redis.call('SADD', key('owners'), input.owner)
redis.call('ZADD', key('secret-changes'), redis.call('HINCRBY', meta, 'secrets', 1), input.owner)
redis.call('HINCRBY', meta, 'secrets_named', 1)
wake(TOPIC_LINES)
