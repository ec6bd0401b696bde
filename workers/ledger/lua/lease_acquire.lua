-- Binds the context's name to its cluster's identity, one to one, and takes its lease if free.
-- A worker may take over from its own earlier lease.
local bound = redis.call('HGET', key('context', context), 'identity')
if bound and bound ~= input.identity then return {'other cluster'} end
for _, name in ipairs(redis.call('SMEMBERS', key('contexts'))) do
  if name ~= context and redis.call('HGET', key('context', name), 'identity') == input.identity then
    return {'other name', name}
  end
end

if redis.call('HEXISTS', meta, 'paused') == 1 then
  local why = 'the installation is paused until `broker restore resume`'
  if redis.call('GET', key('trouble', context)) ~= why then redis.call('SET', key('trouble', context), why, 'EX', 60) end
  return {'paused'}
end

local holder = redis.call('GET', key('lease', context))
if holder and string.sub(holder, 1, #input.worker) ~= input.worker then return {'held'} end
redis.call('SET', key('lease', context), token, 'PX', input.millis)
redis.call('SADD', key('contexts'), context)
redis.call('HSET', key('context', context), 'identity', input.identity, 'namespace', input.namespace,
  'lease', token, 'ready', '', 'message', 'the worker is starting')
redis.call('DEL', key('trouble', context))
redis.call('HDEL', key('context', context), 'awaited')
return {'acquired'}
