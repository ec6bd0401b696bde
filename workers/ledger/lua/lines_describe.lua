-- The descriptions of `input.lines`, as many as make a short reply. An empty line's is ''.
-- With `input.secrets_of`, also that owner's secrets. Writes nothing.
local MAX_BYTES = 256 * 1024
local descriptions, bytes = {}, 0
for i, line in ipairs(input.lines) do
  descriptions[i] = redis.call('HGET', key('lines'), line) or ''
  bytes = bytes + #descriptions[i]
  if bytes > MAX_BYTES then break end
end
return {descriptions, input.secrets_of and redis.call('HGETALL', key('secrets', input.secrets_of)) or {}}
