-- Saves the tail of one pod's log, once, and makes room for it. Needs no lease.
-- uses: logs
-- About what Redis spends on the key, the field and the entry in `logged`.
local OVERHEAD = 400
local logs = key('logs', input.id)
if redis.call('EXISTS', key('job', input.id)) == 0
  or redis.call('HSETNX', logs, input.pod, input.tail) == 0 then
  return 0
end
-- So that a reader can tell a tail that is trimmed from one that is on its way.
redis.call('HINCRBY', key('job', input.id), 'tails', 1)
local bytes = #input.tail + OVERHEAD
redis.call('HINCRBY', logs, 'bytes', bytes)
redis.call('ZADD', key('logged'), now, input.id)
if redis.call('HINCRBY', meta, 'log_bytes', bytes) > input.max_log_bytes then drop_oldest_logs(250) end
return 1
