-- Moves waiting jobs within their owner's order. Needs no lease.
-- Returns how many of the ids it has dealt with.
-- uses: jobs
local jobs, count = requested_jobs()
for _, job in ipairs(jobs) do
  if job.state == 'queued' and (job.priority or '0') ~= input.priority then
    announce(job, 'job.progress', {
      priority = input.priority, reason = 'Reprioritized',
      message = requester() .. ' set its priority to ' .. input.priority,
    })
    if not job.held then join_line(job) end
    if job.held == 'cap' then wait_for_slot(job, cap_of(job)) end
  end
end
return {count}
