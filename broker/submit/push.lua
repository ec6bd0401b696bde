-- Puts one command on a queue, in arq's format, unless one of its keys is taken by another spec.
-- ARGV: prefix, queue, arq id, payload, owner, mode, job ids, their digests.
-- Modes: urgent, fair, or check, which writes nothing. Ids and digests are joined by spaces.
-- Returns a letter for each job: n (new), k (known) or c (conflict).
local prefix, queue, arq_id, payload, owner, mode = unpack(ARGV, 1, 6)
local inbox = prefix .. ':inbox'

-- The digest that a keyed job already has, in the ledger or in a command that still waits.
local function known_digest(id)
  local digest = redis.call('HGET', prefix .. ':job:' .. id, 'digest')
  if digest then return digest end
  local other, waiting = string.match(redis.call('HGET', inbox, id) or '', '^(%S+) ?(%S*)')
  if other and other ~= arq_id and redis.call('EXISTS', 'arq:job:' .. other) == 1 then
    return waiting
  end
end

local letters, entries, conflict = {}, {}, false
local next_digest = string.gmatch(ARGV[8], '%S+')
for id in string.gmatch(ARGV[7], '%S+') do
  local digest = next_digest()
  local known = digest ~= '-' and known_digest(id)
  if not known then
    letters[#letters + 1] = 'n'
    entries[#entries + 1] = id
    entries[#entries + 1] = digest == '-' and arq_id or arq_id .. ' ' .. digest
  elseif known == digest or known == '' then
    letters[#letters + 1] = 'k'
  else
    letters[#letters + 1] = 'c'
    conflict = true
  end
end

local nothing_new = #letters > 0 and #entries == 0
if mode == 'check' or conflict or nothing_new or redis.call('EXISTS', 'arq:job:' .. arq_id) == 1 then
  return table.concat(letters)
end

-- Owners take turns: a command goes just behind its owner's last, or else behind the queue's head.
-- arq reads scores as milliseconds, so these are all long due, and deferred commands are far above.
local score = 1
if mode == 'fair' then
  local turns, turn = prefix .. ':turns', queue .. ' ' .. owner
  local last = tonumber(redis.call('ZSCORE', queue, redis.call('HGET', turns, turn) or '')) or 0
  local head = redis.call('ZRANGEBYSCORE', queue, 2, 1e12, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  score = math.max(last < 1e12 and last or 0, tonumber(head) or 1) + 1
  redis.call('HSET', turns, turn, arq_id)
end

redis.call('SET', 'arq:job:' .. arq_id, payload)
redis.call('ZADD', queue, score, arq_id)
if #entries > 0 then redis.call('HSET', inbox, unpack(entries)) end
redis.call('PUBLISH', prefix .. ':pushed', queue)
return table.concat(letters)
