-- Follows jobs.lua in the scripts that show a launcher the waiting lines.
local function front(line)
  local tickets = redis.call('ZRANGE', key('line', line), 0, input.depth - 1, 'WITHSCORES')
  local plan = tickets[1]
    and redis.call('HGET', key('job', string.sub(tickets[1], ORDER_DIGITS + 1)), 'plan')
  return {tickets, plan and tostring(cjson.decode(plan).queued_at) or '0'}
end
