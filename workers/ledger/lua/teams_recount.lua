-- Makes the teams' accounts agree with the rules, and with this context's active jobs.
-- `input.charges` is by job. Release 1 keeps no accounts, and an owner may have changed teams.
-- uses: teams
require_lease()
for _, id in ipairs(redis.call('HKEYS', key('charges', context))) do drop_charge(context, id) end
for id, charge in pairs(input.charges) do
  local state, attempt, reclaimed = unpack(redis.call('HMGET', key('job', id), 'state', 'attempt', 'reclaimed'))
  if ACTIVE[state] and tonumber(attempt) == input.attempts[id] and reclaimed ~= attempt then
    add_charge(id, charge)
  end
end

local former = {}
for _, name in ipairs(redis.call('HKEYS', key('teams'))) do
  local team = team_account(name)
  team.guaranteed, team.max_gpus = {}, nil
  if not input.rules[name] and not next(team.held) then former[#former + 1] = name end
end
for name, terms in pairs(input.rules) do
  local team = team_account(name)
  team.guaranteed, team.max_gpus = terms.guaranteed, terms.max_gpus
end
save_accounts()
for _, name in ipairs(former) do redis.call('HDEL', key('teams'), name) end
if next(input.rules) then redis.call('HSET', meta, 'half_life', input.half_life) end
