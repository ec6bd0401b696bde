-- Ends an attempt whose pods have stopped: starting or running -> queued, or an end state.
-- Returns 1 if the attempt is fenced.
-- uses: jobs usage meter attempts
local job = own_attempt()
local attempt = input.id .. ':' .. input.attempt
redis.call('SREM', key('stopping', context), attempt)

if job then
  local state, record = input.state, input.record
  local fields = {
    reason = input.reason, message = input.message, exit_code = input.exit_code, result = input.result,
  }
  if state == 'cancelled' and job.evacuate and not job.cancel then
    state, fields.reason, fields.message = 'queued', 'Drained', job.evacuate
    record = '{"outcome":"withdrawn","reason":"Drained","message":' .. quoted(job.evacuate)
      .. ',"logged":' .. string.match(record, '"logged":(%b[])}$') .. '}'
  end
  if input.counter then fields[input.counter] = (job[input.counter] or 0) + 1 end
  if state == 'queued' and input.delay > 0 then
    fields.held = 'backoff'
    set_timer('ready', job.id, now + input.delay)
  end
  end_attempt(job, state, fields, record, input.bound)
end
return redis.call('ZADD', key('fences', context), 'XX', 'CH', now + input.fence_seconds, attempt)
