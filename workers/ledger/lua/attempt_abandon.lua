-- Gives up on the attempts of stale jobs, though their pods may still be running. Needs no lease.
-- Returns the ids that do not exist, and those that are someone else's.
-- uses: jobs usage meter attempts
local FENCED_SECONDS = 86400
local jobs, missing, foreign = own_jobs()
local message = input.owner .. ' gave up on the attempt while its context was silent'
for _, job in ipairs(jobs) do
  if ACTIVE[job.state] and not is_ready(job.context) then
    ask_to_stop(job)
    redis.call('ZADD', key('fences', job.context), 'XX', now + FENCED_SECONDS, job.id .. ':' .. job.attempt)
    end_attempt(job, 'queued', {reason = 'Requeued', message = message},
      '{"outcome":"abandoned","reason":"Requeued","message":' .. quoted(message) .. '}')
  end
end
return {missing, foreign}
