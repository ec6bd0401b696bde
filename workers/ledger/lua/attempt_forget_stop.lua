-- Drops the note to stop an attempt that is already over.
require_lease()
redis.call('SREM', key('stopping', context), input.id .. ':' .. input.attempt)
