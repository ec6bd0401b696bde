-- Drops one artifact of a job. Needs no lease.
-- uses: artifacts
drop_copy(input.id, 'kept:' .. input.name)
