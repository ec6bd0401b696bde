-- starting -> running
-- uses: jobs meter
local job = own_attempt()
if not job or job.state == 'running' then return end
move(job, 'running', {started_at = now})
local placement = cjson.decode(job.placement)
tally_time('launch', placement.placed_at)
start_meter(job, placement)
