-- Ends an attempt whose pods have stopped: starting or running -> queued, or an end state.
-- Returns 1 if the attempt is fenced.
-- uses: jobs usage
local job = own_attempt()
if not job then return 0 end

local state = input.state
local fields = {
  reason = input.reason, message = input.message, exit_code = input.exit_code, result = input.result,
  placement = false, cancel = false,
}
-- A success stands even if a cancel was on its way. Anything else gives way to the cancel.
if job.cancel and state ~= 'succeeded' then
  state, fields.reason, fields.message = 'cancelled', 'Cancelled', job.cancel
end
local record = '{' .. inside(job.placement) .. ',"started_at":' .. (job.started_at or 'null')
  .. ',"ended_at":' .. now .. ',' .. inside(input.record) .. '}'
fields.attempts = job.attempts and job.attempts .. ',' .. record or record
if input.counter then fields[input.counter] = (job[input.counter] or 0) + 1 end
if state == 'queued' then fields.context, fields.started_at = false, false end

count_usage(job, -1)
redis.call('SREM', key('active', context), job.id)
redis.call('SREM', key('stopping', context), job.id)
move(job, state, fields)
return redis.call('ZADD', key('fences', context), 'XX', 'CH', now + input.fence_seconds,
  job.id .. ':' .. input.attempt)
