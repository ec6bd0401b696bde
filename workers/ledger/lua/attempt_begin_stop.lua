-- Notes why an attempt's pods are about to be deleted, or a successor would take them for lost.
-- uses: jobs
local job = own_attempt()
if job and not job.verdict then store(job, {verdict = input.cause}) end
