require_lease()
return redis.call('PEXPIRE', key('lease', context), input.millis)
