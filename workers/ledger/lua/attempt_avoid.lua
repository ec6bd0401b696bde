-- Records where an active job's next attempts should not go, and the line that it will wait in.
-- uses: jobs
local job = own_attempt()
if not job then return end
-- In the plan, the line comes before any text of the user's.
local plan = string.gsub(job.plan, '"line":"%x+"', '"line":"' .. input.line .. '"', 1)
store(job, {avoid = input.avoid, plan = plan})
