-- Notes that a worker process lives, or without `input.about` that it has stopped.
local workers = key('workers')
for id, entry in pairs(as_table(redis.call('HGETALL', workers))) do
  if id == input.id or cjson.decode(entry).expires < tonumber(now) then redis.call('HDEL', workers, id) end
end
if input.about then
  redis.call('HSET', workers, input.id, '{"expires":' .. (now + input.seconds) .. ',' .. inside(input.about) .. '}')
  redis.call('EXPIRE', workers, input.seconds)
end
