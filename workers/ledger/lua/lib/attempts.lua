-- Ending an attempt. workers/outcomes/next_state.py has decided what becomes of the job.
-- uses: jobs usage meter teams

-- Whether that decision knew of every request to stop the attempt.
local function is_current(job, ending)
  return job.cancel == ending.cancel_request and job.evacuate == ending.drain_request
end

-- `ending.record` is JSON: the attempt's outcome, reason, message and exit code.
local function end_attempt(job, ending)
  local record = '{' .. inside(job.placement) .. ',"started_at":' .. (job.started_at or 'null')
    .. ',"ended_at":' .. now .. ',' .. inside(ending.record) .. '}'
  local fields = {
    reason = ending.reason, message = ending.message, exit_code = ending.exit_code,
    result = ending.result, attempts = job.attempts and job.attempts .. ',' .. record or record,
    placement = false, cancel = false, evacuate = false, verdict = false, endpoints = false,
    metered = false, victims = false,
  }
  if ending.counter then fields[ending.counter] = (job[ending.counter] or 0) + 1 end
  if ending.state == 'queued' then fields.context, fields.started_at = false, false end
  if ending.delay > 0 then
    fields.held = 'backoff'
    set_timer('ready', job.id, now + ending.delay)
  end
  count_usage(job, -1)
  drop_charge(job.context, job.id)
  save_accounts()
  stop_meter(job, ending.bound)
  local outcome = cjson.decode(ending.record)
  tally_ending(key('tallies', job.context), outcome.outcome, outcome.reason ~= cjson.null and outcome.reason)
  redis.call('SREM', key('active', job.context), job.id)
  move(job, ending.state, fields)
end
