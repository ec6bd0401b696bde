-- Notes the kinds of object that an attempt is about to get beside its pods, or that they are gone.
require_lease()
local attempt = input.id .. ':' .. input.attempt
if input.kinds then
  redis.call('HSET', key('companions', context), attempt, input.kinds)
else
  redis.call('HDEL', key('companions', context), attempt)
end
