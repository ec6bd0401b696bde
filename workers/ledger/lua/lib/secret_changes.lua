-- Every change of a secret has a number. Release 1's workers do not say whose secret they changed.
-- Returns the latest number, and how many changes have named no owner.
local function secrets_version()
  local all, named = unpack(redis.call('HMGET', meta, 'secrets', 'secrets_named'))
  return tonumber(all or 0), (all or 0) - (named or 0)
end
