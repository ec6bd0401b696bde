-- Starts an attempt of the first job of each line asked for. The pods come only after this record.
-- It declines while a cancel or a secret that was sent earlier could still change the outcome.
-- uses: jobs usage meter line_head
require_lease()
if redis.call('ZCOUNT', key('commands'), '-inf', URGENT) > 0
  or redis.call('ZCOUNT', key('commands', context), '-inf', URGENT) > 0
  or redis.call('HEXISTS', key('context', context), 'drained') == 1
  or (redis.call('HGET', meta, 'secrets') or '0') ~= input.secrets then
  return {}
end

local function within_limit(owner, gpus)
  local limit = input.max_gpus[owner]
  if not limit or gpus == 0 then return true end
  redis.call('SADD', key('usage', 'limited'), owner)
  return held('gpus', owner) + gpus <= limit
end

local function waiting_since(job)
  return string.match(job.attempts or '', '.*,"ended_at":([%d.]+)') or cjson.decode(job.plan).queued_at
end

local claimed, touched = {}, {}
for i, wanted in ipairs(input.claims) do
  local first = redis.call('ZRANGE', key('line', wanted.line), 0, 0)[1]
  touched[wanted.line] = true
  claimed[i] = {}
  local job = first and job_of_sort_key(first)
  local placement = cjson.decode(wanted.placement)
  if job and within_limit(job.owner, placement.gpus) then
    local attempt = (job.attempt or 0) + 1
    move(job, 'starting', {
      attempt = attempt, context = context, exit_code = false, result = false, started_at = false,
      placement = '{"attempt":' .. attempt .. ',"context":' .. quoted(context)
        .. ',"placed_at":' .. now .. ',' .. inside(wanted.placement) .. '}',
    })
    count_usage(job, 1)
    tally_time('wait', waiting_since(job))
    -- Unpinned pods hold nothing yet, and may wait long for a node.
    if #placement.nodes > 0 then start_meter(job, placement) end
    if redis.call('HEXISTS', key('reservations'), wanted.line) == 1 then wake(TOPIC_LINES) end
    redis.call('SADD', key('active', context), job.id)
    redis.call('ZADD', key('index', 'context', context), job.order, job.id)
    claimed[i] = {job.id, redis.call('HGETALL', key('job', job.id))}
  end
end

local heads = {}
for line in pairs(touched) do heads[#heads + 1] = {line, line_head(line)} end
return {claimed, heads, usage()}
