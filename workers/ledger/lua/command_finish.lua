-- Ends a command, once: remembers it, answers it, and publishes its refusal if there is one.
local REPLY_SECONDS, MAX_SET_ASIDE = 600, 100
-- Trimmed before its own time, a command from a fast clock could be replayed.
local time = math.max(tonumber(now), input.time or 0)
if input.command and redis.call('ZADD', key('handled'), 'NX', time, input.command) == 0 then
  return 0
end
if input.reply then
  redis.call('XADD', key('reply', input.reply_id), 'MAXLEN', 1, '*', 'reply', input.reply)
  redis.call('EXPIRE', key('reply', input.reply_id), REPLY_SECONDS)
end
if input.refusal then publish('command.refused', inside(input.refusal)) end
if input.set_aside then
  redis.call('LPUSH', key('set-aside'), input.set_aside)
  redis.call('LTRIM', key('set-aside'), 0, MAX_SET_ASIDE - 1)
end
return 1
