-- Stores where an attempt's ports can be reached, until it ends.
-- uses: jobs
local job = own_attempt()
if job and job.endpoints ~= input.endpoints then store(job, {endpoints = input.endpoints}) end
