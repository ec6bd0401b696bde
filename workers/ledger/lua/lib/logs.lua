-- `logs:ID` holds a job's saved tails, `logged` those jobs by time, and `meta` their total size.

local function drop_logs(id)
  if redis.call('ZREM', key('logged'), id) == 0 then return end
  redis.call('HINCRBY', meta, 'log_bytes', 0 - (redis.call('HGET', key('logs', id), 'bytes') or 1))
  redis.call('UNLINK', key('logs', id))
end

-- Returns whether there are more to drop.
local function drop_oldest_logs(most)
  for _ = 1, most do
    if tonumber(redis.call('HGET', meta, 'log_bytes') or 0) <= input.max_log_bytes then return false end
    local oldest = redis.call('ZRANGE', key('logged'), 0, 0)[1]
    if not oldest then return false end
    drop_logs(oldest)
  end
  return true
end
