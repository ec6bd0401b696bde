-- What /metrics says of the installation. Writes nothing, and costs owners and contexts, not jobs.
local jobs, oldest = {queued = 0, starting = 0, running = 0}, nil
local first_order, first_id = math.huge, nil
for _, owner in ipairs(redis.call('SMEMBERS', key('owners'))) do
  for state, count in pairs(jobs) do
    jobs[state] = count + redis.call('ZCARD', key('index', state, owner))
  end
  local first = redis.call('ZRANGE', key('index', 'queued', owner), 0, 0, 'WITHSCORES')
  if first[1] and tonumber(first[2]) < first_order then
    first_id, first_order = first[1], tonumber(first[2])
  end
end
if first_id then oldest = cjson.decode(redis.call('HGET', key('job', first_id), 'plan')).queued_at end

local contexts = {}
for _, name in ipairs(redis.call('SMEMBERS', key('contexts'))) do
  contexts[name] = {
    commands = redis.call('ZCARD', key('commands', name)),
    tallies = as_table(redis.call('HGETALL', key('tallies', name))),
  }
end
return cjson.encode({
  jobs = jobs,
  queue_age = math.max(0, now - (oldest or now)),
  commands = redis.call('ZCARD', key('commands')),
  tallies = as_table(redis.call('HGETALL', key('tallies'))),
  contexts = contexts,
})
