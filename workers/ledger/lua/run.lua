-- starting -> running
-- uses: jobs
local job = own_attempt()
if not job or job.state == 'running' then return end
move(job, 'running', {started_at = now})
