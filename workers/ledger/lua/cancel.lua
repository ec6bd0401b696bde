-- Cancels waiting jobs, and asks the workers of active ones to stop them. Needs no lease.
-- Returns the ids that do not exist, and those that are someone else's. Then it changes nothing.
-- uses: jobs
local jobs, missing, foreign = {}, {}, {}
for _, id in ipairs(input.ids) do
  local job = load(id)
  if not job then
    missing[#missing + 1] = id
  elseif job.owner ~= input.owner and not input.admin then
    foreign[#foreign + 1] = id
  else
    jobs[#jobs + 1] = job
  end
end
if #foreign > 0 then return {missing, foreign} end

local message = 'cancelled by ' .. input.owner
for _, job in ipairs(jobs) do
  if job.state == 'queued' then
    move(job, 'cancelled', {reason = 'Cancelled', message = message})
  elseif ACTIVE[job.state] and not job.cancel then
    announce(job, 'job.progress', {cancel = message, reason = 'Cancelling', message = message})
    redis.call('SADD', key('stopping', job.context), job.id)
    wake('stopping:' .. job.context)
  end
end
return {missing, foreign}
