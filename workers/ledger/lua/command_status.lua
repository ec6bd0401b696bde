-- Whether a command has been handled, how far back that is known, and the time. Writes nothing.
return {
  redis.call('ZSCORE', key('handled'), input.command) and 1 or 0,
  redis.call('HGET', meta, 'forgotten') or '',
  clock[1],
}
