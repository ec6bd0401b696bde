-- Removes every trace of a context, unless it has a worker or active jobs. Needs no lease.
-- uses: teams
local name = input.context
if redis.call('SISMEMBER', key('contexts'), name) == 0 then return 'unknown' end
if redis.call('EXISTS', key('lease', name)) == 1 then return 'served' end
if redis.call('EXISTS', key('active', name)) == 1 then return 'active' end

-- A worker is about to bind the name anew. Meanwhile no job may be rejected without its say.
if tonumber(redis.call('HGET', key('context', name), 'awaited') or 0) < tonumber(now) then
  redis.call('SREM', key('contexts'), name)
end
for _, arq_id in ipairs(redis.call('ZRANGE', key('commands', name), 0, -1)) do
  redis.call('DEL', 'arq:job:' .. arq_id)
end
for _, kind in ipairs({'commands', 'context', 'trouble', 'stopping', 'fences', 'nodes', 'hardware', 'avoided',
  'launch-secrets', 'companions', 'retired', 'tallies'}) do
  redis.call('UNLINK', key(kind, name))
end
for _, id in ipairs(redis.call('HKEYS', key('charges', name))) do drop_charge(name, id) end
save_accounts()
redis.call('HDEL', key('teams', 'installed'), name)
-- Or a secret that only this context held would be missed everywhere else.
for _, owner in ipairs(redis.call('SMEMBERS', key('owners'))) do
  for _, field in ipairs(redis.call('HKEYS', key('secrets', owner))) do
    if string.match(field, '/(.*)') == name then redis.call('HDEL', key('secrets', owner), field) end
  end
end
redis.call('HINCRBY', meta, 'secrets', 1)
publish('context.forgotten', '"context":' .. quoted(name) .. ',"owner":' .. quoted(input.owner))
wake(TOPIC_LINES)
return 'forgotten'
