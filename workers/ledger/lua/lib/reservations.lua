-- `reservations` maps a line to the lease and context that keep nodes for its first job.
-- Returns that context, unless it has since lost the lease or sight of its cluster.
local function reserver(entry)
  local lease, name = unpack(cjson.decode(entry or '[]'))
  if name and redis.call('GET', key('lease', name)) == lease
    and (name == context or redis.call('HGET', key('context', name), 'ready') == '1') then
    return name
  end
end
