-- Gives up on the attempts of stale jobs, though their pods may still be running. Needs no lease.
-- Returns the ids that do not exist, and those that are someone else's.
-- uses: jobs usage attempts
local jobs, missing, foreign = own_jobs()
local message = input.owner .. ' gave up on the attempt while its context was silent'
for _, job in ipairs(jobs) do
  if ACTIVE[job.state] and not is_ready(job.context) then
    ask_to_stop(job)
    end_attempt(job, 'queued', {reason = 'Requeued', message = message},
      '{"outcome":"abandoned","reason":"Requeued","message":' .. quoted(message) .. '}')
  end
end
return {missing, foreign}
