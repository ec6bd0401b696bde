-- What each team holds. A charge is one attempt's part of that: {team, owner, model, gpus, protected}.
-- A script that changes an account ends with `save_accounts`.
local accounts = {[key('teams')] = {}, [key('teams', 'owners')] = {}}
local half_life

-- Its decayed use is brought up to now, as DecayedUse.at in workers/queueing/teams.py does it.
local function account(hash, name)
  if not accounts[hash][name] then
    local found = cjson.decode(redis.call('HGET', hash, name) or '{"rate":0,"past":0,"time":0}')
    half_life = half_life or tonumber(redis.call('HGET', meta, 'half_life') or 86400)
    local lifetime = half_life / math.log(2)
    local kept = math.exp(-math.max(now - found.time, 0) / lifetime)
    found.past, found.time = found.past * kept + found.rate * lifetime * (1 - kept), tonumber(now)
    accounts[hash][name] = found
  end
  return accounts[hash][name]
end

local function team_account(name)
  local team = account(key('teams'), name)
  team.guaranteed, team.held, team.protected = team.guaranteed or {}, team.held or {}, team.protected or {}
  return team
end

local function add_to(counts, model, gpus)
  local sum = (counts[model] or 0) + gpus
  counts[model] = sum > 0 and sum or nil
end

local function count_charge(charge, sign)
  local team, owner = team_account(charge.team), account(key('teams', 'owners'), charge.owner)
  add_to(team.held, charge.model, sign * charge.gpus)
  add_to(team.protected, charge.model, charge.protected and sign * charge.gpus or 0)
  owner.rate = math.max(0, owner.rate + sign * charge.gpus)
  redis.call('ZADD', key('usage', 'changes'), now, charge.owner)
  -- A job in another context may now be within its guarantee, or have become a borrower.
  wake(TOPIC_LINES)
end

local function charge_of(name, id)
  local text = redis.call('HGET', key('charges', name), id)
  return text and cjson.decode(text)
end

local function add_charge(id, charge)
  redis.call('HSET', key('charges', context), id, cjson.encode(charge))
  count_charge(charge, 1)
end

local function drop_charge(name, id)
  local charge = charge_of(name, id)
  if not charge then return end
  redis.call('HDEL', key('charges', name), id)
  count_charge(charge, -1)
end

local function save_accounts()
  for _, team in pairs(accounts[key('teams')]) do
    team.rate = 0
    for model, gpus in pairs(team.held) do
      team.rate = team.rate + math.max(0, gpus - (team.guaranteed[model] or 0))
    end
  end
  for hash, by_name in pairs(accounts) do
    for name, each in pairs(by_name) do redis.call('HSET', hash, name, cjson.encode(each)) end
  end
end

-- All teams, the owners whose use has changed (or all of them), and each context's GPUs.
local function teams_usage()
  if not input.teams then return {} end
  local owners = {}
  if input.teams == 'all' then
    owners = redis.call('HGETALL', key('teams', 'owners'))
  else
    for _, owner in ipairs(redis.call('ZRANGEBYSCORE', key('usage', 'changes'), input.teams, '+inf')) do
      owners[#owners + 1] = owner
      owners[#owners + 1] = redis.call('HGET', key('teams', 'owners'), owner) or '{}'
    end
  end
  return {redis.call('HGETALL', key('teams')), owners, redis.call('HVALS', key('teams', 'installed'))}
end
