-- Starts an attempt of the first job of each line asked for. The pods come only after this record.
-- For each claim it returns the job, or a word that says why not. It returns nothing at all while
-- something that was sent earlier could still change the outcome for any job.
-- uses: jobs usage meter line_head urgent secret_changes preemption caps
require_lease()
local awaits_command = urgent_commands(input.admins)
local _, unnamed_changes = secrets_version()
if not awaits_command or unnamed_changes ~= input.secrets[2]
  or redis.call('HEXISTS', key('context', context), 'drained') == 1 then
  return {}
end

local function within_limit(owner, gpus)
  local limit = input.max_gpus[owner]
  if not limit or gpus == 0 then return true end
  redis.call('SADD', key('usage', 'limited'), owner)
  return held('gpus', owner) + gpus <= limit
end

-- Whether another context has room for an option before `wanted.defer_before`, or has yet to say.
local function is_better_elsewhere(wanted)
  for _, name in ipairs(wanted.contexts or redis.call('SMEMBERS', key('contexts'))) do
    if name ~= context and is_ready(name) and redis.call('HEXISTS', key('context', name), 'drained') == 0 then
      local said = cjson.decode(redis.call('HGET', key('verdicts', wanted.line), name) or '{}')
      local has_said = said.lease == redis.call('GET', key('lease', name))
      if not has_said and wanted.awaits_verdicts then return true end
      if has_said and said.fit == 'now' and (said.option or 0) < wanted.defer_before then return true end
    end
  end
end

local function obstacle(job, wanted, placement)
  if not job then return 'empty' end
  local changed = tonumber(redis.call('ZSCORE', key('secret-changes'), job.owner) or 0)
  if awaits_command(job) or changed > input.secrets[1] then return 'command' end
  if turn_back(job) then return 'limit' end
  if not within_limit(job.owner, placement.gpus) or not keeps_to_teams(wanted) then return 'limit' end
  if wanted.defer_before and is_better_elsewhere(wanted) then return 'elsewhere' end
end

local function waiting_since(job)
  return string.match(job.attempts or '', '.*,"ended_at":([%d.]+)') or cjson.decode(job.plan).queued_at
end

local function start(job, wanted, placement)
  local attempt = (job.attempt or 0) + 1
  if wanted.charge then
    stop_victims(job, wanted)
    add_charge(job.id, wanted.charge)
  end
  move(job, 'starting', {
    victims = wanted.victims and '{"attempt":' .. attempt .. ',' .. inside(wanted.victims) .. '}' or false,
    reason = wanted.victims and 'Reclaiming', message = wanted.message,
    attempt = attempt, context = context, exit_code = false, result = false, started_at = false,
    placement = '{"attempt":' .. attempt .. ',"context":' .. quoted(context)
      .. ',"placed_at":' .. now .. ',' .. inside(wanted.placement) .. '}',
  })
  count_usage(job, 1)
  tally_time('wait', waiting_since(job))
  -- Pods hold nothing while they wait for a node, or for victims to stop.
  if #placement.nodes > 0 and not wanted.victims then start_meter(job, placement) end
  if redis.call('HEXISTS', key('reservations'), wanted.line) == 1 then wake(TOPIC_LINES) end
  redis.call('SADD', key('active', context), job.id)
  redis.call('ZADD', key('index', 'context', context), job.order, job.id)
  return {job.id, redis.call('HGETALL', key('job', job.id))}
end

local claimed, touched = {}, {}
for i, wanted in ipairs(input.claims) do
  local first = redis.call('ZRANGE', key('line', wanted.line), 0, 0)[1]
  local job, placement = first and job_of_sort_key(first), cjson.decode(wanted.placement)
  touched[wanted.line] = true
  claimed[i] = obstacle(job, wanted, placement) or start(job, wanted, placement)
end

local heads = {}
for line in pairs(touched) do heads[#heads + 1] = {line, line_head(line)} end
save_accounts()
return {claimed, heads, usage(), teams_usage()}
