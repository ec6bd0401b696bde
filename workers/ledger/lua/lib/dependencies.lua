-- What becomes of a job when the jobs that it runs after end.
-- With no `when`, it is held by `after`, and ends as soon as one of them does not succeed.
-- With one, it is held by `when` until all have ended. Release 1 takes such a job off a list of
-- dependents and does nothing else, so `rechecks` has it looked at again from time to time.
-- uses: jobs
local RECHECK_SECONDS = 60

local function is_failure(state, reason) return state ~= 'succeeded' and reason ~= 'Skipped' end

-- The reason and message with which a job that needed this one to succeed is cancelled.
local function unmet_by(job)
  local name = cjson.decode(job.about).name
  local start = 'it was to run after job ' .. job.id .. (name ~= cjson.null and ' (' .. name .. ')' or '')
  if job.reason == 'Skipped' then return 'Skipped', start .. ', which was skipped' end
  return 'DependencyFailed', start .. ', which ended as ' .. job.state
end

-- The same for a job with a `when`, once all have ended. Nothing if it may run.
local function unmet_when(job)
  if job.when == 'failure' and not job.upstream_failed then
    return 'Skipped', 'it was to run after a failure, and there was none'
  end
end

local function recheck_at(id, time) redis.call('ZADD', key('rechecks'), time, id) end
