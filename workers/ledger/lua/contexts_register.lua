-- Makes contexts known, so that no job is rejected before each has had its say.
local format = tonumber(redis.call('HGET', meta, 'format')) or input.format
if format <= input.format then
  redis.call('HSETNX', meta, 'format', format)
  redis.call('SADD', key('contexts'), unpack(input.contexts))
end
return tostring(format)
