"""The rule that each Lua script states."""

import asyncio

import orjson
import pytest

from broker.errors import Refused
from tests.support.backend import command, payload
from tests.support.waiting import eventually_async
from workers.ledger.jobs import JobsRequest
from workers.ledger.lease import IdentityClash, register
from workers.ledger.scripts import LeaseLost
from workers.placement.fit import FitResult
from workers.secrets.records import SecretRecords

NEVER = FitResult("never", "NeverFits", "no such GPU")


async def test_a_life_is_told_once_on_the_stream_and_the_channel(backend):
    east = await backend.context()
    async with backend.redis.pubsub() as channel:
        await channel.subscribe(backend.keys.results)
        await channel.get_message(timeout=5)
        [job] = await backend.queued({"name": 'é "x" \\ /'})
        assert await east.claim(2) == [job, "empty"]
        for _ in range(2):
            await east.attempts.progress(job, 1, "Pulling", "an image")
        for _ in range(2):
            await east.attempts.set_running(job, 1)
        for kind in ("succeeded", "failed"):
            await east.end(job, kind, exit_code=0, result='{"a":[],"n":9007199254740993}')
        heard = [orjson.loads((await channel.get_message(timeout=5))["data"]) for _ in range(5)]
    events = await backend.events("job.")
    assert [event.as_dict() for event in events] == heard
    kinds = ["queued", "starting", "progress", "running", "succeeded"]
    assert [(e.seq, e.type) for e in events] == [(n, f"job.{k}") for n, k in enumerate(kinds, 1)]
    status = await backend.ada.status(job)
    assert (status.name, status.timeline) == ('é "x" \\ /', events)
    assert status.result == events[-1].result == {"a": [], "n": 9007199254740993}
    assert await east.attempts.active() == []
    assert "ada" not in (await east.lines.changes()).usage.plain


async def test_claims_go_by_priority_then_arrival_and_never_share_a_job(backend):
    low, first, high, second = await backend.queued({"priority": -1}, {}, {"priority": 5}, {})
    east, west = await backend.context(), await backend.context("west")
    assert await east.claim(2) == [high, first]
    both = await asyncio.gather(east.claim(), west.claim())
    assert sorted(both) == sorted([[second], [low]])
    assert (await east.lines.changes()).changed == []


async def test_a_claim_declines_behind_its_owners_urgent_command_or_new_secret(backend):
    doomed, *kept = await backend.queued({}, {}, {}, {})
    await backend.ada.cancel(doomed)
    east = await backend.context()
    assert await east.claim() == ["command"]
    await backend.drain()

    await backend.push(payload("cancel", command({"ids": [kept[0]]}, owner="bob")))
    assert await east.claim(admins=["bob"]) == ["command"]
    assert await east.claim() == [kept[0]]
    await backend.drain()

    for owner in ("bob", "ada"):
        await SecretRecords(east.lease.scripts).forget_secret(owner, "token")
        assert await east.claim() == [kept[1] if owner == "bob" else "command"]
    await east.lines.changes()
    # Release 1 does not say whose secret it has changed.
    await backend.redis.hincrby(backend.keys.meta, "secrets")
    assert await east.claim() is None
    assert (await east.lines.changes()).new_secrets is None
    await backend.redis.zadd(backend.keys.context_commands("east"), {"unreadable": 1})
    assert await east.claim() is None
    west = await backend.context("west")
    await west.lines.changes()
    assert await west.claim() == [kept[2]]


async def test_an_interrupted_job_keeps_its_place_and_old_reports_do_nothing(backend):
    job, _ = await backend.queued({}, {})
    east, west = await backend.context(), await backend.context("west")
    await east.claim()
    await east.end(job, "interrupted", reason="Evicted")
    assert (await backend.ada.status(job)).reason == "Backoff"
    while await backend.scripts.run("timers_run") is not None:
        await asyncio.sleep(0.05)
    assert await west.claim() == [job]
    await east.end(job, attempt=2)
    await west.end(job, attempt=1)
    status = await backend.ada.status(job)
    assert (status.state, status.attempt, status.context) == ("starting", 2, "west")
    assert [each.reason for each in status.attempts] == ["Evicted", None]
    standings = [await west.attempts.liveness(job, n) for n in (1, 2, 3)]
    assert standings == ["over", "live", "unknown"]


@pytest.mark.parametrize(
    ("kind", "state"),
    [("succeeded", "succeeded"), ("failed", "cancelled"), ("interrupted", "cancelled")],
)
async def test_an_active_job_is_cancelled_only_when_its_pods_have_stopped(backend, kind, state):
    [job] = await backend.queued()
    east = await backend.context()
    await east.claim()
    await backend.ledger.cancel(JobsRequest("ada", [job]))
    assert (await backend.states(job), await east.attempts.stopping()) == (["starting"], {(job, 1)})
    await east.end(job, kind)
    await backend.ledger.cancel(JobsRequest("ada", [job]))
    assert (await backend.states(job), await east.attempts.stopping()) == ([state], set())


async def test_another_owners_job_is_not_cancelled(backend):
    [job] = await backend.queued()
    await backend.context()
    async with backend.serving():
        with pytest.raises(Refused, match="does not belong to bob"):
            await backend.bob.cancel(job)
    assert await backend.states(job) == ["queued"]


async def test_a_lost_lease_can_change_nothing(backend):
    job, _ = await backend.queued({}, {})
    old = await backend.context()
    await old.claim()
    line = await old.line()
    await backend.redis.delete(backend.keys.lease("east"))
    assert (await backend.ada.status(job)).stale
    new = await backend.context(worker="two")
    before = await backend.events()
    for attempt in (
        old.claim(),
        old.end(job),
        old.attempts.set_running(job, 1),
        old.attempts.progress(job, 1, "Pulling", ""),
        old.attempts.fence(job, 1),
        old.lines.set_verdict(line, NEVER),
        old.record.set_status(ready=False, message="", gpus=None),
        old.record.publish_event("context.warning", message="x"),
        old.lease.scripts.run("secrets_record", owner="a", changes=[{"name": "n", "record": "{}"}]),
        old.lease.scripts.run("lease_renew", millis=1),
    ):
        with pytest.raises(LeaseLost):
            await attempt
    await old.lease.release()
    assert await backend.events() == before
    assert await backend.redis.get(backend.keys.lease("east")) == new.lease.scripts.token


async def test_a_lease_has_one_holder_until_it_is_released_or_runs_out(backend):
    one, two = backend.lease(), backend.lease(worker="two", seconds=0.05)
    assert await one.acquire("id", "default")
    assert not await two.acquire("id", "default")
    one.check()
    await one.release()
    with pytest.raises(LeaseLost):
        one.check()
    assert await two.acquire("id", "default")
    await eventually_async(lambda: one.acquire("id", "default"))
    with pytest.raises(LeaseLost):
        await two.keep()


async def test_names_and_clusters_are_bound_one_to_one(backend):
    await backend.context()
    with pytest.raises(IdentityClash, match="another cluster"):
        await backend.lease().acquire("other", "default")
    with pytest.raises(IdentityClash, match="same cluster"):
        await backend.lease("west").acquire("identity of east", "default")


async def test_a_job_is_rejected_only_when_every_live_context_says_never(backend):
    await register(backend.redis, backend.prefix, ["east", "west"])
    await backend.queued(*[{}] * 201)
    east = await backend.context()
    line = await east.line()
    assert await east.lines.set_verdict(line, NEVER) == "kept"
    await east.lease.release()
    west = await backend.context("west")
    assert await west.lines.set_verdict(line, NEVER) == "kept"
    east = await backend.context()
    assert await west.lines.set_verdict(line, NEVER) == "kept"
    assert [await east.lines.set_verdict(line, NEVER) for _ in range(2)] == ["more", "gone"]
    rejected = await backend.events("job.rejected")
    assert [each.message for each in rejected] == ["east: no such GPU; west: no such GPU"] * 201


async def test_a_job_kept_to_one_context_needs_only_its_verdict(backend):
    await register(backend.redis, backend.prefix, ["east", "west"])
    [job] = await backend.queued({"resources": {"infra": "k8s/east"}})
    east = await backend.context()
    assert await east.lines.set_verdict(await east.line(), NEVER) == "gone"
    assert await backend.states(job) == ["rejected"]


async def test_only_a_fenced_attempt_keeps_its_pod_names(backend):
    fenced, plain = await backend.queued({}, {})
    east = await backend.context()
    await east.claim(2)
    await east.attempts.fence(fenced, 1)
    assert [await east.end(fenced), await east.end(plain)] == [60, 0]
    assert await east.attempts.fence_left(fenced, 1) > 0


async def test_a_table_is_rewritten_by_its_difference(backend):
    record, old, new = (await backend.context()).record, {"a": "1", "b": "2"}, {"b": "3", "c": "4"}
    await record.rewrite("nodes", {}, old)
    await record.rewrite("nodes", old, new)
    assert await record.table("nodes") == new


async def test_a_newer_format_is_left_alone(backend):
    await backend.redis.hset(backend.keys.meta, "format", 99)
    for attempt in (register(backend.redis, backend.prefix, ["east"]), backend.ada.submit({})):
        with pytest.raises(Refused, match="Upgrade"):
            await attempt
    assert await backend.redis.keys(f"{backend.prefix}:*") == [backend.keys.meta]
