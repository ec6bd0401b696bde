-- Records the context's health and what it has. In a table, '' removes an entry.
require_lease()
local record = key('context', context)
if input.ready then
  if redis.call('HGET', record, 'ready') ~= input.ready then
    publish(input.ready == '1' and 'context.ready' or 'context.unready',
      '"context":' .. quoted(context) .. ',"message":' .. quoted(input.message))
  end
  redis.call('HSET', record, 'ready', input.ready, 'message', input.message)
end
if input.gpus then redis.call('HSET', record, 'gpus', input.gpus) end
for _, what in ipairs({'nodes', 'hardware', 'avoided'}) do
  for name, value in pairs(input[what] or {}) do
    if value == '' then
      redis.call('HDEL', key(what, context), name)
    else
      redis.call('HSET', key(what, context), name, value)
    end
  end
end
