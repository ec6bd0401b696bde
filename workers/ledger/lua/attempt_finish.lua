-- Ends an attempt whose pods have stopped: starting or running -> queued, or an end state.
-- Returns 1 if the attempt is fenced. If a stop request has come since the worker decided the next
-- state, it changes nothing and returns the job.
-- uses: attempts
local job = own_attempt()
if job and not is_current(job, input.ending) then return redis.call('HGETALL', key('job', job.id)) end
local attempt = input.id .. ':' .. input.attempt
redis.call('SREM', key('stopping', context), attempt)
if job then end_attempt(job, input.ending) end
return redis.call('ZADD', key('fences', context), 'XX', 'CH', now + input.fence_seconds, attempt)
