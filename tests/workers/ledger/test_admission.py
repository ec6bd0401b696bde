"""A sweep's jobs take a shorter way into the ledger than a job that comes alone."""

import re

import pytest

from broker import InvalidInput
from workers.config.settings import Settings


async def stored(backend, ids):
    """All that Redis holds of these jobs, with their ids, orders and times left out."""
    redis, keys, found = backend.redis, backend.keys, []
    for job in await backend.scripts.read_jobs(ids):
        fields = await redis.hgetall(keys.job(job.id))
        [(event_id, event)] = await redis.xrange(keys.events, fields["events"], fields["events"])
        sets = ["index:queued:ada", f"index:group:{job.group}"]
        assert [await redis.zscore(f"{backend.prefix}:{s}", job.id) for s in sets] == [
            job.order
        ] * 2
        line = dict(await redis.zrange(f"{backend.prefix}:line:{job.line}", 0, -1, withscores=True))
        [place] = (each for each in line if each.endswith(job.id))
        assert int(place.removesuffix(job.id)) == job.order
        text = str([sorted(fields.items()), event, line[place], len(place)])
        text = text.replace(job.id, "ID").replace(event_id, "EVENT")
        found.append(re.sub(r'("(order|queued_at|time)":)[\d.]+', r"\1", text))
    return found


@pytest.mark.parametrize("more", [{}, {"priority": -3, "key": "k", "envs": {"A": "b"}}])
async def test_both_ways_store_and_publish_the_same(backend, more):
    jobs = [{"name": 'é"', "group": "g", "params": {"N": str(n)}} | more for n in range(4)]
    together = await stored(backend, ids := await backend.queued(*jobs))
    await backend.redis.delete(
        *[each async for each in backend.redis.scan_iter(f"{backend.prefix}:*")]
    )
    alone = [(await backend.queued(job))[0] for job in jobs]
    assert len(ids) == 4 and together == await stored(backend, alone)


async def test_max_queued_cuts_a_sweep_at_its_limit(backend):
    backend.settings = Settings(owners={"ada": {"max_queued": 3}})
    ids = await backend.queued({"matrix": {"N": [1, 2, 3, 4, 5]}})
    states = [job.state for job in await backend.scripts.read_jobs(ids)]
    assert states == ["queued"] * 3 + ["rejected"] * 2


async def test_fit_counts_all_matrices_before_it_expands_any(backend):
    million = {"matrix": {name: list(range(1000)) for name in "AB"}}
    with pytest.raises(InvalidInput, match="2,000,000"):
        await backend.ada.fit_many([million] * 3)
