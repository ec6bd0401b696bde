-- Replaces the rules, unless they have changed since revision `input.replaces` was read.
-- Returns 1 if it did. Needs no lease.
local rules = key('rules')
if tonumber(redis.call('HGET', rules, 'revision') or 0) ~= input.replaces then return 0 end
redis.call('HSET', rules, 'revision', input.revision, 'json', input.json, 'removed', input.removed,
  'author', input.author, 'signer', input.signer or '', 'written_at', input.written_at or now)
redis.call('SADD', key('rules', 'seen'), unpack(input.digests))
publish('config.applied', '"revision":' .. input.revision .. ',"author":' .. quoted(input.author)
  .. ',"message":' .. quoted(input.message))
wake(TOPIC_RULES)
return 1
