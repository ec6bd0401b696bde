-- The first jobs of a line, when the very first was queued, and their owner.
local function line_head(line)
  local sort_keys = redis.call('ZRANGE', key('line', line), 0, HEAD_LENGTH - 1, 'WITHSCORES')
  if not sort_keys[1] then return {sort_keys, '0', ''} end
  local job = redis.call('HMGET', key('job', string.sub(sort_keys[1], ORDER_DIGITS + 1)), 'plan', 'about')
  -- A plan may be long, and starts with its order and this time.
  local queued_at = string.match(job[1], '"queued_at":([%d.]+)')
  return {sort_keys, queued_at, cjson.decode(job[2]).owner}
end
