-- Notes a write before its first byte, and drops what an earlier write of that name left.
-- Needs no lease. Returns 0 if the job is gone.
-- uses: artifacts
if redis.call('EXISTS', key('job', input.id)) == 0 then return 0 end
local field, copy = 'writing:' .. input.name, key('artifact', input.copy_id)
drop_copy(input.id, field)
redis.call('HSET', key('artifacts', input.id), field, cjson.encode({copy_id = input.copy_id}))
redis.call('HSET', copy, 'counters', input.counters)
if input.in_bucket then redis.call('HSET', copy, 'in_bucket', 1) end
redis.call('SADD', key('artifact-jobs'), input.id)
redis.call('ZADD', key('artifact-writes'), now, input.id .. ':' .. field)
return 1
