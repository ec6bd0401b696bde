-- Asks a drained context's worker to stop these jobs and queue them again. Needs no lease.
-- uses: jobs
local message = requester() .. ' drained the context ' .. input.context
for _, id in ipairs(input.ids) do
  local job = load(id)
  if job and ACTIVE[job.state] and job.context == input.context and not (job.cancel or job.evacuate) then
    announce(job, 'job.progress', {evacuate = message, reason = 'Draining', message = message})
    ask_to_stop(job)
  end
end
