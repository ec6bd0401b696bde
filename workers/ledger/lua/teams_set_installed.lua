-- Records how many GPUs of each model this context has.
require_lease()
if redis.call('HGET', key('teams', 'installed'), context) ~= input.installed then
  redis.call('HSET', key('teams', 'installed'), context, input.installed)
  wake(TOPIC_LINES)
end
