-- Puts waiting jobs on hold, or with `input.release` lets them go on. Needs no lease.
-- Returns how many of the ids it has dealt with.
-- uses: jobs
local jobs, count = requested_jobs()
for _, each in ipairs(jobs) do
  -- A slot that an earlier one of these gave up may have gone to this one.
  local job = cap_of(each) and load(each.id) or each
  if input.release and job.state == 'queued' and job.on_hold then
    announce(job, 'job.progress', {on_hold = false, reason = 'Released', message = requester() .. ' released it'})
    if job.held == 'user' then release_job(job) end
  elseif not input.release and job.state == 'queued' and not job.on_hold then
    announce(job, 'job.progress', {on_hold = requester(), reason = 'Held', message = requester() .. ' put it on hold'})
    if not job.held or job.held == 'cap' then
      leave_line(job)
      seek_line(job)
    end
  end
end
return {count}
