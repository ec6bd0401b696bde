-- Makes `input.lines` this context's reservations, except those that another context has.
-- uses: reservations
require_lease()
local reservations = key('reservations')
for line, entry in pairs(as_table(redis.call('HGETALL', reservations))) do
  if (reserver(entry) or context) == context then redis.call('HDEL', reservations, line) end
end
for _, line in ipairs(input.lines) do
  redis.call('HSETNX', reservations, line, cjson.encode({token, context}))
end
