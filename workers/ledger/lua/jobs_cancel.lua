-- Cancels waiting jobs, and asks the workers of active ones to stop them. Needs no lease.
-- Returns how many of the ids it has dealt with.
-- uses: jobs
local jobs, count = requested_jobs()
local message = 'cancelled by ' .. requester()
for _, job in ipairs(jobs) do
  if job.state == 'queued' then
    move(job, 'cancelled', {reason = 'Cancelled', message = message})
  elseif ACTIVE[job.state] and not job.cancel then
    announce(job, 'job.progress', {cancel = message, reason = 'Cancelling', message = message})
    ask_to_stop(job)
  end
end
return {count}
