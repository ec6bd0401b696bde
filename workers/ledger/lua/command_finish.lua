-- Ends a command, once: remembers it, answers it, and publishes its refusal if there is one.
-- The reply, if there is one, is ARGV[5].
local REPLY_SECONDS, MAX_SET_ASIDE = 600, 100
local REFUSED_LAUNCH_SECONDS = 86400
local LARGE_REPLY_BYTES, LARGE_REPLY_SECONDS, MAX_LARGE_BYTES = 1024 * 1024, 60, 64 * 1024 * 1024

-- Many renderings must not fill Redis, so an owner's oldest large replies make room for new ones.
local function note_large(reply_id, size)
  local large, total = key('large-replies', context, input.owner), 0
  redis.call('LPUSH', large, size .. ' ' .. reply_id)
  redis.call('EXPIRE', large, LARGE_REPLY_SECONDS)
  for _, entry in ipairs(redis.call('LRANGE', large, 0, -1)) do
    local bytes, id = string.match(entry, '(%d+) (.*)')
    total = total + bytes
    if total > MAX_LARGE_BYTES then
      redis.call('UNLINK', key('reply', id))
      redis.call('RPOP', large)
    end
  end
end

if input.command and redis.call('ZSCORE', key('handled'), input.command) then return 0 end
-- First, so that a command whose reply Redis refuses can still be refused itself.
if ARGV[5] then
  local reply, large = key('reply', input.reply_id), #ARGV[5] > LARGE_REPLY_BYTES
  -- Only a key of another type is deleted: a deletion is a write that even a full Redis accepts.
  local kind = redis.call('TYPE', reply).ok
  if kind ~= 'stream' and kind ~= 'none' then redis.call('DEL', reply) end
  redis.call('XADD', reply, 'MAXLEN', 1, '*', 'reply', ARGV[5])
  redis.call('EXPIRE', reply, large and LARGE_REPLY_SECONDS or input.jobs and REFUSED_LAUNCH_SECONDS or REPLY_SECONDS)
  if large then note_large(input.reply_id, #ARGV[5]) end
end
if input.command then
  -- Trimmed before its own time, a command from a fast clock could be replayed.
  redis.call('ZADD', key('handled'), math.max(tonumber(now), input.time or 0), input.command)
end
if input.refusal then publish('command.refused', inside(input.refusal), input.owner) end
-- These jobs get no record, so that a forged command cannot take a real job's key.
for _, job in ipairs(input.jobs or {}) do
  if redis.call('EXISTS', key('job', job[1])) == 0 then
    publish('job.rejected', '"job_id":"' .. job[1] .. '","seq":0,' .. inside(job[2]) .. ',' .. inside(input.ending), input.owner)
  end
end
if input.set_aside then
  redis.call('LPUSH', key('set-aside'), input.set_aside)
  redis.call('LTRIM', key('set-aside'), 0, MAX_SET_ASIDE - 1)
end
return 1
