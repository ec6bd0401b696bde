-- Notes why an attempt's pods are about to be deleted, or a successor would take them for lost.
-- Format 1 keeps the cause in the field `verdict`, which has nothing to do with a line's verdict.
-- uses: jobs
local job = own_attempt()
if job and not job.verdict then store(job, {verdict = input.cause}) end
