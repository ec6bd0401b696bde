-- The urgent commands that still wait, such as cancels and secrets. A claim must not overtake them.
-- Their signatures are not checked here, since all that a false owner gains is a short delay.
local OWN_AFFAIRS = {
  cancel = true, reprioritize = true, requeue = true, hold = true, release = true,
  upload_keys = true, secret_put = true, secret_delete = true,
}

local function function_and_owner(text)
  return string.match(text, '"f": ?"([%w_]+)"'), string.match(text, '[{,] ?"owner": ?"([^"\\]+)"')
end

-- Returns nothing if one of them may concern any job. Otherwise it returns a function that says
-- whether one concerns a given job. `admins` may name other owners' jobs.
local function urgent_commands(admins)
  local owners, by_admins = {}, {}
  for _, queue in ipairs({key('commands'), key('commands', context)}) do
    for _, arq_id in ipairs(redis.call('ZRANGEBYSCORE', queue, '-inf', URGENT)) do
      local payload = 'arq:job:' .. arq_id
      local start = redis.pcall('GETRANGE', payload, 0, 511)
      local name, owner = function_and_owner(type(start) == 'string' and start or '')
      if not (owner and OWN_AFFAIRS[name]) then return end
      owners[owner] = true
      if admins[owner] or admins['*'] then by_admins[#by_admins + 1] = redis.call('GET', payload) end
    end
  end
  return function(job)
    if owners[job.owner] then return true end
    for _, payload in ipairs(by_admins) do
      if string.find(payload, job.id, 1, true) then return true end
    end
  end
end
