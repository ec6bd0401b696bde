-- Changes the cap of one owner's group. Needs no lease.
-- Returns 'unknown' if there is no such group, and 'more' if it must be run again.
-- uses: caps
if redis.call('EXISTS', key('index', 'group', input.group)) == 0 then return 'unknown' end
return set_cap(input.owner, input.group, input.limit) and 'more' or 'done'
