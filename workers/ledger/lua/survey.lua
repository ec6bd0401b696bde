-- The lines that have gained jobs since change number `input.since`. Writes nothing.
-- uses: front
local changed = redis.call('ZRANGEBYSCORE', key('changes'), '(' .. input.since, '+inf',
  'WITHSCORES', 'LIMIT', 0, input.most)
local lines = {}
for i = 1, #changed, 2 do
  local line = changed[i]
  lines[#lines + 1] = {line, changed[i + 1], redis.call('HGET', key('lines'), line), front(line)}
end
return {lines, usage(), redis.call('HGET', meta, 'secrets') or '0'}
