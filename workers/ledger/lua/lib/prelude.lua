-- Starts every script. ARGV: prefix, context, lease token, input as JSON.
-- Users' JSON is only ever joined as text: cjson would turn [] into {} and round numbers.
local prefix, context, token = ARGV[1], ARGV[2], ARGV[3]
local input = cjson.decode(ARGV[4])
local clock = redis.call('TIME')
local now = string.format('%d.%06d', clock[1], clock[2])

local function key(...) return prefix .. ':' .. table.concat({...}, ':') end
local meta = key('meta')

local function require_lease()
  if redis.call('GET', key('lease', context)) ~= token then error({err = 'LEASELOST'}) end
end

local function quoted(text) return text and cjson.encode(text) or 'null' end

-- Who asked for a change, for messages. An admin's key may have signed in the owner's name.
local function requester()
  if not input.signer or input.signer == input.owner or input.signer == '*' then return input.owner end
  return input.signer .. ' (for ' .. input.owner .. ')'
end

local function as_table(flat)
  local fields = {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local woken = {}
local function wake(what)
  if not woken[what] then redis.call('PUBLISH', key('wake'), what) end
  woken[what] = true
end

-- An event holds its own stream id, so the id is worked out here rather than by XADD.
local events, results = key('events'), key('results')
local event_time, event_count
local function publish(type, members, owner)
  if not event_time then
    local last = redis.call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
    local time, count = string.match(last and last[1] or '0-0', '(%d+)-(%d+)')
    local millis = clock[1] * 1000 + math.floor(clock[2] / 1000)
    if millis > tonumber(time) then time, count = string.format('%.0f', millis), -1 end
    event_time, event_count = time, tonumber(count)
  end
  event_count = event_count + 1
  local id = string.format('%s-%d', event_time, event_count)
  local event = '{"version":1,"id":"' .. id .. '","time":' .. now .. ',"type":"' .. type .. '",'
    .. members .. (input.signer and ',"signer":' .. quoted(input.signer) or '') .. '}'
  redis.call('XADD', events, id, 'event', event)
  redis.call('PUBLISH', results, event)
  if owner then redis.call('PUBLISH', results .. ':owner:' .. owner, event) end
  if ENDED[string.sub(type, 5)] then redis.call('PUBLISH', results .. ':endings', event) end
  return id
end

local function inside(object) return string.sub(object, 2, -2) end
