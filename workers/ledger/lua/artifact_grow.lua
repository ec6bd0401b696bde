-- Counts more bytes of a write, and stores them if ARGV[5] has them. Needs no lease.
-- Returns the counter whose limit they would pass, 'gone' if the write was dropped, or nothing.
-- uses: artifacts
local field, copy = 'writing:' .. input.name, key('artifact', input.copy_id)
if copy_in(input.id, field) ~= input.copy_id then return 'gone' end
-- redis-py sends a script again after a broken connection.
if tonumber(redis.call('HGET', copy, 'last') or -1) >= input.part then return end

-- What this write replaces is about to go.
local earlier = copy_in(input.id, 'kept:' .. input.name)
local freed = earlier and redis.call('HGET', key('artifact', earlier), 'bytes') or 0
local counters = cjson.decode(redis.call('HGET', copy, 'counters'))
for _, counter in ipairs(counters) do
  local limit = input.limits[counter]
  if counter == 'logs' then
    if not make_room_for_logs(input.bytes, limit) then return counter end
  elseif (redis.call('HGET', artifact_bytes, counter) or 0) - freed + input.bytes > limit then
    return counter
  end
end
if ARGV[5] then redis.call('HSET', copy, input.part, ARGV[5]) end
redis.call('HSET', copy, 'last', input.part)
redis.call('HINCRBY', copy, 'bytes', input.bytes)
for _, counter in ipairs(counters) do redis.call('HINCRBY', artifact_bytes, counter, input.bytes) end
redis.call('ZADD', key('artifact-writes'), now, input.id .. ':' .. field)
