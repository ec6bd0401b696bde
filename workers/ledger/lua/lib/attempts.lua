-- Follows jobs.lua, usage.lua and meter.lua in the scripts that end attempts.

-- `record` is JSON: the attempt's outcome, reason, message and exit code.
local function end_attempt(job, state, fields, record, bound)
  local whole = '{' .. inside(job.placement) .. ',"started_at":' .. (job.started_at or 'null')
    .. ',"ended_at":' .. now .. ',' .. inside(record) .. '}'
  fields.attempts = job.attempts and job.attempts .. ',' .. whole or whole
  -- A success stands even if a cancel was on its way. Anything else gives way to the cancel.
  if job.cancel and state ~= 'succeeded' then
    state, fields.reason, fields.message = 'cancelled', 'Cancelled', job.cancel
  end
  if state == 'queued' then
    fields.context, fields.started_at = false, false
  else
    fields.held = nil
  end
  fields.placement, fields.cancel, fields.evacuate, fields.verdict = false, false, false, false
  fields.endpoints, fields.metered = false, false
  count_usage(job, -1)
  stop_meter(job, bound)
  local ending = cjson.decode(record)
  tally_ending(key('tallies', job.context), ending.outcome, ending.reason ~= cjson.null and ending.reason)
  redis.call('SREM', key('active', job.context), job.id)
  move(job, state, fields)
end
