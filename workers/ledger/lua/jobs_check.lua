-- The ids that do not exist, and each that is not `input.owner`'s with its owner. Writes nothing.
local missing, foreign = {}, {}
for _, id in ipairs(input.ids) do
  local about = redis.call('HGET', key('job', id), 'about')
  if not about then
    missing[#missing + 1] = id
  elseif cjson.decode(about).owner ~= input.owner then
    foreign[#foreign + 1] = {id, cjson.decode(about).owner}
  end
end
return {missing, foreign}
