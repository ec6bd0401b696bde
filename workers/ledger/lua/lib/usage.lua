-- Follows jobs.lua in the scripts that start and end attempts.
local function count_usage(job, sign)
  local amounts = {gpus = cjson.decode(job.placement).gpus, jobs = 1}
  for what, amount in pairs(amounts) do
    if amount > 0 and redis.call('HINCRBY', key('usage', what), job.owner, sign * amount) == 0 then
      redis.call('HDEL', key('usage', what), job.owner)
    end
  end
end
