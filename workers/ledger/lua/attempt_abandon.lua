-- Gives up on the attempts of stale jobs, though their pods may still be running. Needs no lease.
-- Returns how many of the ids it has dealt with, then those whose ending has to be decided again.
-- uses: attempts
local FENCED_SECONDS = 86400
local jobs, count = requested_jobs()
local outdated = {}
for _, job in ipairs(jobs) do
  local ending = input.endings[job.id]
  if ending and ACTIVE[job.state] and not is_ready(job.context) then
    if is_current(job, ending) then
      ask_to_stop(job)
      redis.call('ZADD', key('fences', job.context), 'XX', now + FENCED_SECONDS, job.id .. ':' .. job.attempt)
      end_attempt(job, ending)
    else
      outdated[#outdated + 1] = job.id
    end
  end
end
return {count, unpack(outdated)}
