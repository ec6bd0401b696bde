-- Keeps a replaced secret's sealed values for masking logs, or drops them if none are given.
require_lease()
if input.sealed then
  redis.call('HSET', key('retired', context), input.field, input.sealed)
else
  redis.call('HDEL', key('retired', context), input.field)
end
