-- Records why this context is not starting a line's jobs, and rejects them if no context ever can.
-- Returns 'gone' if the line is empty, 'more' if jobs remain to be rejected, and else 'kept'.
-- uses: jobs
local MAX_REJECTED = 200
require_lease()
local described = redis.call('HGET', key('lines'), input.line)
if not described then return 'gone' end
local verdicts = key('verdicts', input.line)
if redis.call('HGET', verdicts, context) ~= input.verdict then
  redis.call('HSET', verdicts, context, input.verdict)
end
local own = cjson.decode(input.verdict)
if own.fit ~= 'never' then return 'kept' end

-- A verdict counts only while its worker is alive and can see its cluster.
local names = cjson.decode(described).contexts or redis.call('SMEMBERS', key('contexts'))
table.sort(names)
local reason, messages = own.reason, {}
for _, name in ipairs(names) do
  local said = cjson.decode(redis.call('HGET', verdicts, name) or '{}')
  if said.fit ~= 'never' or said.lease ~= redis.call('GET', key('lease', name))
    or (name ~= context and redis.call('HGET', key('context', name), 'ready') ~= '1') then
    return 'kept'
  end
  if said.reason ~= 'NeverFits' then reason = said.reason end
  messages[#messages + 1] = name .. ': ' .. said.message
end

local message = table.concat(messages, '; ')
-- A job whose pod Kubernetes has refused has failed, whatever the other contexts lack.
local state = 'rejected'
for _, avoidance in pairs(cjson.decode(described).avoid or {}) do
  if avoidance.refusal then state, reason = 'failed', avoidance.refusal[1] end
end
for _, text in ipairs(redis.call('ZRANGE', key('line', input.line), 0, MAX_REJECTED - 1)) do
  move(job_of_sort_key(text), state, {reason = reason, message = message})
end
return redis.call('EXISTS', key('line', input.line)) == 1 and 'more' or 'gone'
