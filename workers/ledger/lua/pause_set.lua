-- Pauses the installation, or lets it go on. While it is paused, no worker gets a lease.
-- Returns 1 if that changed anything.
local changed = input.paused and redis.call('HSETNX', meta, 'paused', now) or redis.call('HDEL', meta, 'paused')
if changed == 0 then return 0 end
for _, name in ipairs(redis.call('SMEMBERS', key('contexts'))) do
  redis.call('DEL', key('trouble', name))
  if input.paused then redis.call('DEL', key('lease', name)) else wake(TOPIC_LEASE .. ':' .. name) end
end
publish(input.paused and 'installation.paused' or 'installation.resumed', '"author":' .. quoted(input.author))
return 1
