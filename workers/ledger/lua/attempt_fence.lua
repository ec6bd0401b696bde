-- Notes that a stale create for this attempt may still arrive. Its pods' names must stay taken.
-- uses: jobs
if own_attempt() then
  redis.call('ZADD', key('fences', context), '+inf', input.id .. ':' .. input.attempt)
end
