-- The lines that have gained jobs since change number `input.since`. Writes nothing.
-- uses: jobs usage line_head reservations
local changed = redis.call('ZRANGEBYSCORE', key('changes'), '(' .. input.since, '+inf',
  'WITHSCORES', 'LIMIT', 0, input.most)
local lines = {}
for i = 1, #changed, 2 do
  local line = changed[i]
  lines[#lines + 1] = {line, changed[i + 1], redis.call('HGET', key('lines'), line), line_head(line)}
end

-- A job that has room reserved may have been cancelled, or started elsewhere.
local here, elsewhere = {}, {}
for line, entry in pairs(as_table(redis.call('HGETALL', key('reservations')))) do
  local name = reserver(entry)
  if name == context then
    here[#here + 1] = {line, line_head(line)}
  elseif name then
    elsewhere[#elsewhere + 1] = line
  end
end
local drained = redis.call('HEXISTS', key('context', context), 'drained')
return {lines, usage(), redis.call('HGET', meta, 'secrets') or '0', here, elsewhere, now, drained}
