-- Stops a context from taking jobs, or lets it again. Needs no lease. Returns 0 if it is unknown.
if redis.call('SISMEMBER', key('contexts'), input.context) == 0 then return 0 end
local record = key('context', input.context)
local changed = input.drained and redis.call('HSETNX', record, 'drained', now)
  or redis.call('HDEL', record, 'drained')
if changed == 1 then
  publish(input.drained and 'context.drained' or 'context.resumed',
    '"context":' .. quoted(input.context) .. ',"owner":' .. quoted(input.owner))
  wake(TOPIC_LINES)
end
return 1
