"""Dependencies, priorities and max_queued, on the ledger alone."""

import pytest

from broker import InvalidInput, Refused
from tests.support.backend import command, payload
from workers.config.settings import Settings


async def tick(backend):
    while await backend.scripts.run("timers_run") == "0":
        pass


async def test_a_job_waits_for_success_and_a_failure_cancels_all_that_follows(backend):
    east = await backend.context()
    report, train, prepare, other = await backend.queued(
        {"name": "report", "after": ["train", "other"]},
        {"name": "train", "after": ["prepare"]},
        {"name": "prepare"},
        {"name": "other"},
    )
    waiting = await backend.ada.status(report)
    assert (waiting.state, waiting.reason) == ("queued", "DependencyPending")
    assert waiting.spec["after"] == ["train", "other"]
    assert await east.claim(3) == [prepare, other, "empty"]

    await east.end(prepare)
    await east.end(other)
    await tick(backend)
    assert await east.claim(2) == [train, "empty"]
    [later] = await backend.queued({"after": [report]})

    await east.end(train, "failed")
    await tick(backend)
    [too_late] = await backend.queued({"after": [train]})
    ended = await backend.ada.wait_many([report, later, too_late], 5)
    assert [(job.state, job.reason) for job in ended] == [("cancelled", "DependencyFailed")] * 3
    assert f"{train} (train), which ended as failed" in ended[0].message
    assert await backend.redis.keys(f"{backend.prefix}:dependents:*") == []


async def test_a_sweep_of_pipelines_pairs_up_across_commands(backend):
    east, matrix = await backend.context(), {"SEED": list(range(300))}
    summary, *ids = await backend.queued(
        {"name": "summary", "after": ["score"]},
        {"name": "score", "after": ["train"], "matrix": matrix},
        {"name": "train", "matrix": matrix},
    )
    scores, trains = ids[:300], ids[300:]
    assert await east.claim(301) == [*trains, "empty"]
    await east.end(trains[299])
    await tick(backend)
    assert await east.claim(2) == [scores[299], "empty"]
    assert "300 jobs have yet to succeed" in (await backend.ada.status(summary)).message


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([{"name": "a", "after": ["b"]}, {"name": "b", "after": ["a"]}], "wait for each other"),
        ([{"name": "a", "after": ["a"]}], "wait for each other"),
        ([{"name": "prepare"}, {"after": ["prepar"]}], "Did you mean prepare"),
        ([{"name": "a"}, {"after": ["f" * 24]}], "there is no job f"),
        ([{"name": "a", "params": {"N": 1}}, {"after": ["a"], "params": {"N": 2}}], "the params"),
    ],
)
async def test_bad_dependencies_are_refused_and_nothing_is_sent(backend, jobs, message):
    with pytest.raises(InvalidInput, match=message):
        await backend.ada.submit_many(jobs)
    assert await backend.redis.zcard(backend.keys.commands) == 0


async def test_a_dependency_that_never_arrives_ends_the_wait(backend):
    await backend.push(payload("launch", command({"jobs": [{"after": ["f" * 24]}]})))
    await backend.push(payload("launch", command({"jobs": [{"after": ["a name"]}]})))
    await backend.drain()
    [job] = [job async for job in backend.ada.jobs()]
    assert len(await backend.events("command.refused")) == 1

    assert await backend.redis.zadd(
        f"{backend.prefix}:timers", {f"absent:{job.id}": 0}, xx=True, ch=True
    )
    await tick(backend)
    assert "never submitted" in (await backend.ada.wait(job.id, 5)).message


async def test_reprioritize_moves_waiting_jobs_only(backend):
    east = await backend.context()
    started, second, third = await backend.queued({}, {}, {})
    await east.claim()
    fourth = (await backend.ada.submit({})).id
    async with backend.serving():
        jobs = await backend.ada.reprioritize_many([started, third, fourth], 5)
        with pytest.raises(Refused, match="does not belong"):
            await backend.bob.reprioritize(second, 9)
    await backend.drain()
    assert [job.priority for job in jobs] == [0, 5, 5]
    assert [(await backend.ada.status(each)).place for each in (second, third, fourth)] == [3, 1, 2]
    assert await east.claim(3) == [third, fourth, second]


async def test_jobs_past_max_queued_are_rejected(backend):
    backend.settings = Settings(owners={"ada": {"max_queued": 2}})
    east = await backend.context()
    ids = await backend.queued({}, {}, {})
    assert await backend.states(*ids) == ["queued", "queued", "rejected"]
    assert (await backend.ada.status(ids[2])).reason == "TooManyQueued"
    await east.claim()
    assert await backend.states(*await backend.queued({}, {})) == ["queued", "rejected"]


async def test_schedulers_hear_only_of_new_jobs_that_are_near_the_front(backend):
    east = await backend.context()
    await backend.queued(*[{}] * 200)
    await east.lines.changes()

    await backend.queued({}, {"priority": -1})
    assert (await east.lines.changes()).changed == []

    *_, urgent = await backend.queued({}, {"priority": 1})
    [(_, _, front)] = (await east.lines.changes()).changed
    assert front.sort_keys[0].negative_priority == -1
    assert await east.claim() == [urgent]
