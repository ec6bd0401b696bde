-- Hands a consumer its next events, unless some that its group has not acknowledged are gone.
-- One script, because reading moves the group past a gap and so hides it.
-- ARGV: stream, group, consumer, the last id that the consumer has, count, 'skip' or 'check', where a
-- new group starts ('now' or 'oldest'), and the idle milliseconds after which events are claimed.
-- Returns the group's position, the entries, and whether claiming was denied; or nil for a gap.
local stream, name, consumer, reached, count, mode, start, idle = unpack(ARGV)

local function as_table(flat)
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function find_group()
  for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    local group = as_table(flat)
    if group.name == name then return group end
  end
end

local function retained(id) return #redis.call('XRANGE', stream, '-', id, 'COUNT', 1) > 0 end

local created = redis.call('EXISTS', stream) == 0 or not find_group()
if created then redis.call('XGROUP', 'CREATE', stream, name, 0, 'MKSTREAM') end
local group, info = find_group(), as_table(redis.call('XINFO', 'STREAM', stream))
-- Redis counts entries from version 7 on. Before that, a trimmed position has to count as a gap.
local trimmed = info['entries-added'] and info['entries-added'] - info.length
local position, missed = group['last-delivered-id']
if trimmed and group['entries-read'] then
  missed = group['entries-read'] < trimmed and not retained(position)
else
  missed = position ~= '0-0' and not retained(position)
end

if missed and mode == 'check' then return nil end
if created and start == 'now' then
  position = info['last-generated-id']
  redis.call('XGROUP', 'SETID', stream, name, position, unpack(trimmed and {'ENTRIESREAD', info['entries-added']} or {}))
elseif missed or created then
  redis.call('XGROUP', 'SETID', stream, name, 0, unpack(trimmed and {'ENTRIESREAD', trimmed} or {}))
end
while true do
  local oldest = redis.call('XPENDING', stream, name, '-', '+', 1)[1]
  if not oldest or retained(oldest[1]) then break end
  if mode == 'check' then return nil end
  redis.call('XACK', stream, name, oldest[1])
end

local function read(from)
  local reply = redis.call('XREADGROUP', 'GROUP', name, consumer, 'COUNT', count, 'STREAMS', stream, from)
  return reply and reply[1][2] or {}
end

-- What another consumer was given long ago. Release 1's Redis users may not claim it.
local denied = 0
local function claim()
  for _, other in ipairs(idle ~= '' and redis.call('XPENDING', stream, name)[4] or {}) do
    local ids = {}
    if other[1] ~= consumer then
      for i, entry in ipairs(redis.call('XPENDING', stream, name, 'IDLE', idle, '-', '+', count, other[1])) do
        ids[i] = entry[1]
      end
    end
    local claimed = ids[1] and redis.pcall('XCLAIM', stream, name, consumer, idle, unpack(ids)) or {}
    if claimed.err then denied = 1 elseif claimed[1] then return claimed end
  end
  return {}
end

-- Unacknowledged ones first: those of an earlier run, and those whose reply was lost on the way.
local entries = read(reached)
if #entries == 0 then entries = claim() end
if #entries == 0 then entries = read('>') end
return {position, entries, denied}
