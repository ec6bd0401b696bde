-- Checking a claim against the teams' rules, and asking its victims to stop.
-- A scheduler has decided on what it last read, and other contexts may have claimed since.
-- uses: jobs teams
local function count(counts, model) return counts[model] or 0 end

-- Whether a job that is never stopped would leave enough for every team's guarantee.
local function may_protect(charge)
  local own, model = team_account(charge.team), charge.model
  local after = count(own.protected, model) + charge.gpus
  if after <= count(own.guaranteed, model) then return true end
  local needed, promised, installed = after, 0, 0
  for _, name in ipairs(redis.call('HKEYS', key('teams'))) do
    local team = team_account(name)
    if team ~= own then
      promised = promised + count(team.guaranteed, model)
      needed = needed + math.max(count(team.protected, model), count(team.guaranteed, model))
    end
  end
  for _, text in ipairs(redis.call('HVALS', key('teams', 'installed'))) do
    installed = installed + count(cjson.decode(text), model)
  end
  return promised == 0 or needed <= installed
end

local function may_stop(victims)
  local taken = {}
  for _, victim in ipairs(victims) do
    local job, charge = load(victim.id), charge_of(context, victim.id)
    if not (job and charge) or charge.protected or job.cancel or job.evacuate
      or tonumber(job.attempt) ~= victim.attempt then
      return false
    end
    local pool = charge.team .. ' ' .. charge.model
    taken[pool] = (taken[pool] or 0) + charge.gpus
    if count(team_account(charge.team).held, charge.model) - taken[pool] < victim.floor then return false end
  end
  return true
end

local function keeps_to_teams(wanted)
  local charge = wanted.charge
  if not charge then return true end
  local team, total = team_account(charge.team), charge.gpus
  for _, gpus in pairs(team.held) do total = total + gpus end
  local is_guaranteed = count(team.held, charge.model) + charge.gpus <= count(team.guaranteed, charge.model)
  return total <= (team.max_gpus or total) and (is_guaranteed or not wanted.guaranteed)
    and (not charge.protected or may_protect(charge)) and may_stop(wanted.stops or {})
end

-- A victim stops counting as its team's at once, so that nobody reclaims the same GPUs twice.
local function stop_victims(job, wanted)
  local team = wanted.charge.team ~= '' and ' in the team ' .. wanted.charge.team or ''
  local message = 'stopped to make room for job ' .. job.id .. ' of ' .. job.owner .. team
  for _, victim in ipairs(wanted.stops or {}) do
    local stopped = load(victim.id)
    announce(stopped, 'job.progress',
      {evacuate = message, reclaimed = victim.attempt, reason = 'Yielding', message = message})
    ask_to_stop(stopped)
    drop_charge(context, victim.id)
  end
end
