-- Hands the context to a standby without making it wait for the lease to run out.
require_lease()
redis.call('DEL', key('lease', context))
if redis.call('HGET', key('context', context), 'ready') == '1' then
  publish('context.stopped', '"context":' .. quoted(context))
end
wake(TOPIC_LEASE .. ':' .. context)
