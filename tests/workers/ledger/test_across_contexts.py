"""What contexts agree on through Redis."""

import asyncio

import pytest

from broker.query.obstacles import place_in_line
from broker.store.connection import Connection
from workers.accelerators.offers import Device
from workers.ledger.attempts import PlacementRecord
from workers.ledger.lines import Claim
from workers.placement.fit import FitResult

TWO_GPUS = PlacementRecord(0, ["node-1"], [Device("nvidia.com/gpu", "L4", "nvidia", 2)])


async def test_a_limit_holds_when_contexts_claim_at_once_and_an_end_wakes_them(backend):
    await backend.queued(*[{"run": "true"}] * 8)
    contexts = [await backend.context(name) for name in ("east", "west")]
    claims = [Claim(await contexts[0].line(), TWO_GPUS)] * 4
    both = await asyncio.gather(*(each.lines.claim(claims, {"ada": 5}) for each in contexts))
    answers = [(c, job) for c, got in zip(contexts, both, strict=True) for job in got.jobs]
    started = [(context, job) for context, job in answers if job != "limit"]
    assert len(started) == 2

    before, after = [(await each.lines.changes()).usage for each in contexts]
    used = after.gpus["ada"].seconds - before.gpus["ada"].seconds
    assert used == pytest.approx(4 * (after.time - before.time), abs=0.002)
    assert not (await contexts[0].lines.changes()).usage.gpus

    async with backend.redis.pubsub() as channel:
        await channel.subscribe(backend.keys.wake)
        await channel.get_message(timeout=5)
        await started[0][0].end(started[0][1].id)
        assert (await channel.get_message(timeout=5))["data"] == "lines"
    usage = (await contexts[1].lines.changes()).usage
    assert usage.gpus["ada"].held == 2
    assert usage.typical_run > 0


async def test_a_reservation_is_one_contexts_for_as_long_as_its_lease(backend):
    await backend.queued()
    east, west = await backend.context("east"), await backend.context("west")
    line = await east.line()

    async def asks(context):
        await context.lines.reserve([line])
        survey = await context.lines.changes()
        return set(survey.reserved_here), survey.reserved_elsewhere

    assert await asks(east) == ({line}, set())
    assert await asks(west) == (set(), {line})
    await east.lines.reserve([])
    assert await asks(west) == ({line}, set())
    await backend.redis.delete(backend.keys.lease("west"))
    assert await asks(east) == ({line}, set())


async def test_place_in_line_follows_priority(backend):
    ids = await backend.queued({"run": "a"}, {"run": "b"}, {"run": "c", "priority": 1})
    east = await backend.context()
    connection = Connection(backend.address, 5)

    jobs = await backend.scripts.read_jobs(ids)

    async def places():
        return [await place_in_line(connection, job) for job in jobs]

    try:
        assert await places() == [2, 3, 1]
        await east.claim()
        assert await places() == [1, 2, None]
    finally:
        await connection.close()


async def test_a_claim_yields_to_a_context_that_has_room_for_a_more_wanted_option(backend):
    await backend.queued(*[{}] * 4)
    east, west = await backend.context("east"), await backend.context("west")
    line = await east.line()

    async def gets_a_job(**options):
        [answer] = (await east.lines.claim([Claim(line, TWO_GPUS, 1, **options)])).jobs
        return answer != "elsewhere"

    assert not await gets_a_job()
    assert await gets_a_job(contexts=["east"])
    await west.lines.set_verdict(line, FitResult("now", "InLine", ""))
    assert not await gets_a_job()
    await west.lines.set_verdict(line, FitResult("now", "InLine", ""), option=2)
    assert await gets_a_job()
    await west.lines.set_verdict(line, FitResult("later", "GpusBusy", ""))
    assert await gets_a_job()


async def test_a_context_hears_of_the_lines_that_others_have_emptied(backend):
    await backend.queued()
    east, west = await backend.context("east"), await backend.context("west")
    [(line, owner, _)] = (await east.lines.changes()).changed
    await west.claim()
    changes = await east.lines.changes()
    assert (owner, changes.changed, changes.emptied) == ("ada", [], [line])
    assert (await east.lines.changes()).emptied == []
