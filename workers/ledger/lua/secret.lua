-- Records that a secret is now in this context, or no longer is. Never its values.
require_lease()
redis.call('HSET', key('secrets', input.owner), input.name .. '/' .. context, input.record)
redis.call('SADD', key('owners'), input.owner)
redis.call('HINCRBY', meta, 'secrets', 1)
publish(input.type, '"context":' .. quoted(context) .. ',"owner":' .. quoted(input.owner)
  .. ',"name":' .. quoted(input.name))
wake('lines')
