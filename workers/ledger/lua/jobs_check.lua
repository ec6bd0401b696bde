-- The ids that do not exist, and those that are not `input.owner`'s. Writes nothing.
local missing, foreign = {}, {}
for _, id in ipairs(input.ids) do
  local about = redis.call('HGET', key('job', id), 'about')
  if not about then
    missing[#missing + 1] = id
  elseif cjson.decode(about).owner ~= input.owner then
    foreign[#foreign + 1] = id
  end
end
return {missing, foreign}
