"""`max_parallel`, `hold` and `release`, and `when`, in the ledger."""

import random

import pytest

from broker import NotFound
from tests.support.backend import ANYWHERE
from tests.support.retention import kinds_of_keys, trim
from workers.ledger.lines import Claim, LineLedger


def sweep(count, **fields):
    return [{"group": "g", "params": {"N": n}} | fields for n in range(count)]


async def claim_all(context):
    """As a scheduler would, until nothing more can start."""
    started = []
    while lines := [
        each[0] for each in (await LineLedger(context.lease.scripts).changes()).changed
    ]:
        claimed = await context.lines.claim([Claim(line, ANYWHERE) for line in lines])
        started += [job.id for job in claimed.jobs if not isinstance(job, str)]
    return started


async def reasons(backend, ids):
    return [(await backend.ada.status(each)).reason for each in ids]


@pytest.mark.parametrize("seed", range(2))
async def test_a_cap_is_kept_exactly_and_always_used_in_full(backend, seed):
    chance = random.Random(seed)
    contexts = [await backend.context("east"), await backend.context("west")]
    jobs = [each | {"resources": {"cpus": chance.choice([1, 2])}} for each in sweep(40)]
    ids = await backend.queued(*(each | {"max_parallel": 3} for each in jobs))
    cap, waiting, held, active = 3, set(ids), set(), {}
    async with backend.serving():
        for _ in range(50):
            some = chance.sample(sorted(waiting), min(len(waiting), 3))
            match chance.choice(["limit", "hold", "release", "cancel", "end", "end", "end"]):
                case "limit":
                    await backend.ada.set_max_parallel("g", cap := chance.randint(1, 6))
                case "hold":
                    held |= {job.id for job in await backend.ada.hold_many(some)}
                case "release":
                    held -= {job.id for job in await backend.ada.release_many(sorted(held))}
                case "cancel":
                    waiting -= {job.id for job in await backend.ada.cancel_many(some[:2])}
                case "end" if active:
                    await active.pop(job_id := chance.choice(sorted(active))).end(job_id)
            before, context = len(active), chance.choice(contexts)
            started = await claim_all(context)
            assert len(started) == min(max(cap - before, 0), len(waiting - held))
            assert not held.intersection(started)
            waiting -= set(started)
            active |= dict.fromkeys(started, context)


async def test_a_cap_can_come_late_follows_priority_and_goes_with_its_group(backend):
    east = await backend.context()
    ids = await backend.queued(*sweep(4))
    await east.claim()
    async with backend.serving():
        with pytest.raises(NotFound):
            await backend.ada.set_max_parallel("other", 1)
        await backend.ada.set_max_parallel("g", 1)
        assert await claim_all(east) == []
        await backend.ada.reprioritize(ids[3], 5)
    assert await reasons(backend, ids[1:]) == ["MaxParallelReached"] * 3
    await east.end(ids[0])
    assert await claim_all(east) == [ids[3]]

    # As release 1 ends a job.
    await backend.redis.hset(backend.keys.job(ids[3]), "state", "cancelled")
    await trim(backend)
    assert await claim_all(east) == [ids[1]]
    await backend.redis.delete(backend.keys.by_group("g"))
    await trim(backend)
    assert not {k for k in await kinds_of_keys(backend) if k.startswith(("cap", "slots"))}


async def test_a_capped_submission_gets_a_group_that_its_key_decides(backend):
    async def groups(**fields):
        job = {"max_parallel": 2, "matrix": {"N": [1, 2]}} | fields
        return {each.group for each in await backend.ada.submit_many([job])}

    assert len(keyed := await groups(key="k")) == 1
    assert await groups(key="k") == keyed != await groups() != await groups()


async def test_a_hold_outlasts_a_dependency(backend):
    east = await backend.context()
    first, second = await backend.queued({"name": "a"}, {"after": ["a"]})
    async with backend.serving():
        await backend.ada.hold(second)
        await east.end(*await claim_all(east))
        await backend.scripts.run("timers_run")
        assert (await claim_all(east), await reasons(backend, [first, second])) == (
            [],
            [None, "Held"],
        )
        await backend.ada.release(second)
    assert await claim_all(east) == [second]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ("succeeded", ["queued", "Skipped", "queued"]),
        ("failed", ["DependencyFailed", "queued", "queued"]),
    ],
)
async def test_when_says_how_the_upstream_jobs_must_end(backend, end, expected, late):
    east = await backend.context()
    ids = await backend.queued({}, {})
    await east.claim(2)
    await east.end(ids[0], end)
    if late:
        await east.end(ids[1])
    steps = await backend.queued(
        *({"after": ids, "when": when} for when in ("success", "failure", "always"))
    )
    if not late:
        assert await reasons(backend, steps[1:]) == ["DependencyPending"] * 2
        await east.end(ids[1])
        await backend.scripts.run("timers_run")
    started = await claim_all(east)
    found = await reasons(backend, steps)
    assert [
        "queued" if id in started else why for id, why in zip(steps, found, strict=True)
    ] == expected
