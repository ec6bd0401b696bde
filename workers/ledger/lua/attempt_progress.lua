-- Passes on what Kubernetes says between two states. A repeat, as after a takeover, is dropped.
-- uses: jobs
local job = own_attempt()
if job and not job.cancel and (job.reason ~= input.reason or job.message ~= input.message) then
  announce(job, 'job.progress', {reason = input.reason or false, message = input.message})
end
