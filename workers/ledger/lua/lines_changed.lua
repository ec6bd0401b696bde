-- What has changed for a scheduler since it last asked. Writes nothing.
-- uses: jobs usage line_head reservations secret_changes teams
local changed = redis.call('ZRANGEBYSCORE', key('changes'), '(' .. input.since, '+inf',
  'WITHSCORES', 'LIMIT', 0, input.most)
local lines = {}
for i = 1, #changed, 2 do
  local line = changed[i]
  lines[#lines + 1] = {line, changed[i + 1], line_head(line)}
end

local last_emptied, gone = input.emptied_since or redis.call('HGET', meta, 'emptied') or '0', {}
local emptied = redis.call('ZRANGEBYSCORE', key('emptied'), '(' .. last_emptied, '+inf',
  'WITHSCORES', 'LIMIT', 0, input.most)
for i = 1, #emptied, 2 do
  last_emptied = emptied[i + 1]
  if redis.call('HEXISTS', key('lines'), emptied[i]) == 0 then gone[#gone + 1] = emptied[i] end
end
local complete = math.max(#changed, #emptied) < 2 * input.most and 1 or 0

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
local owners = input.secrets
  and redis.call('ZRANGEBYSCORE', key('secret-changes'), '(' .. input.secrets[1], '+inf') or {}
return {lines, gone, last_emptied, complete, usage(), {secrets_version()}, owners, here, elsewhere, drained, teams_usage()}
