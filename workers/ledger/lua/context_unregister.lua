-- Takes back a name that no worker has ever served. Needs no lease. Returns 1 if it did.
if redis.call('HEXISTS', key('context', context), 'identity') == 1 then return 0 end
redis.call('SREM', key('contexts'), context)
return 1
