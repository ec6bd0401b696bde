-- The first jobs of a line, and when the very first was queued.
local function line_head(line)
  local sort_keys = redis.call('ZRANGE', key('line', line), 0, HEAD_LENGTH - 1, 'WITHSCORES')
  local plan = sort_keys[1]
    and redis.call('HGET', key('job', string.sub(sort_keys[1], ORDER_DIGITS + 1)), 'plan')
  return {sort_keys, plan and tostring(cjson.decode(plan).queued_at) or '0'}
end
