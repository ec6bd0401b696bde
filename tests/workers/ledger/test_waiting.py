"""Dependencies, priorities and max_queued, on the ledger alone."""

import pytest

from broker import InvalidInput, Refused
from tests.ledger.bench import command, payload
from workers.config.settings import Settings


async def tick(bench):
    while await bench.scripts.run("timers_run") == "0":
        pass


async def test_a_job_waits_for_success_and_a_failure_cancels_all_that_follows(bench):
    east = await bench.context()
    report, train, prepare, other = await bench.queued(
        {"name": "report", "after": ["train", "other"]},
        {"name": "train", "after": ["prepare"]},
        {"name": "prepare"},
        {"name": "other"},
    )
    waiting = await bench.ada.status(report)
    assert (waiting.state, waiting.reason) == ("queued", "DependencyPending")
    assert waiting.spec["after"] == ["train", "other"]
    assert await east.claim(3) == [prepare, other, None]

    await east.end(prepare)
    await east.end(other)
    await tick(bench)
    assert await east.claim(2) == [train, None]
    [later] = await bench.queued({"after": [report]})

    await east.end(train, "failed")
    await tick(bench)
    [too_late] = await bench.queued({"after": [train]})
    ended = await bench.ada.wait_many([report, later, too_late], 5)
    assert [(job.state, job.reason) for job in ended] == [("cancelled", "DependencyFailed")] * 3
    assert f"{train} (train), which ended as failed" in ended[0].message
    assert await bench.redis.keys(f"{bench.prefix}:dependents:*") == []


async def test_a_sweep_of_pipelines_pairs_up_across_commands(bench):
    east, matrix = await bench.context(), {"SEED": list(range(300))}
    summary, *ids = await bench.queued(
        {"name": "summary", "after": ["score"]},
        {"name": "score", "after": ["train"], "matrix": matrix},
        {"name": "train", "matrix": matrix},
    )
    scores, trains = ids[:300], ids[300:]
    assert await east.claim(301) == [*trains, None]
    await east.end(trains[299])
    await tick(bench)
    assert await east.claim(2) == [scores[299], None]
    assert "300 jobs have yet to succeed" in (await bench.ada.status(summary)).message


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
async def test_bad_dependencies_are_refused_and_nothing_is_sent(bench, jobs, message):
    with pytest.raises(InvalidInput, match=message):
        await bench.ada.submit_many(jobs)
    assert await bench.redis.zcard(bench.keys.commands) == 0


async def test_a_dependency_that_never_arrives_ends_the_wait(bench):
    await bench.push(payload("launch", command({"jobs": [{"after": ["f" * 24]}]})))
    await bench.push(payload("launch", command({"jobs": [{"after": ["a name"]}]})))
    await bench.drain()
    [job] = [job async for job in bench.ada.jobs()]
    assert len(await bench.events("command.refused")) == 1

    assert await bench.redis.zadd(
        f"{bench.prefix}:timers", {f"absent:{job.id}": 0}, xx=True, ch=True
    )
    await tick(bench)
    assert "never submitted" in (await bench.ada.wait(job.id, 5)).message


async def test_reprioritize_moves_waiting_jobs_only(bench):
    east = await bench.context()
    started, second, third = await bench.queued({}, {}, {})
    await east.claim()
    fourth = (await bench.ada.submit({})).id
    async with bench.serving():
        jobs = await bench.ada.reprioritize_many([started, third, fourth], 5)
        with pytest.raises(Refused, match="does not belong"):
            await bench.bob.reprioritize(second, 9)
    await bench.drain()
    assert [job.priority for job in jobs] == [0, 5, 5]
    assert [(await bench.ada.status(each)).place for each in (second, third, fourth)] == [3, 1, 2]
    assert await east.claim(3) == [third, fourth, second]


async def test_jobs_past_max_queued_are_rejected(bench):
    bench.settings = Settings(owners={"ada": {"max_queued": 2}})
    east = await bench.context()
    ids = await bench.queued({}, {}, {})
    assert await bench.states(*ids) == ["queued", "queued", "rejected"]
    assert (await bench.ada.status(ids[2])).reason == "TooManyQueued"
    await east.claim()
    assert await bench.states(*await bench.queued({}, {})) == ["queued", "rejected"]


async def test_launchers_hear_only_of_new_jobs_that_are_near_the_front(bench):
    east = await bench.context()
    await bench.queued(*[{}] * 200)
    seen = (await east.lines.survey(0)).reached

    await bench.queued({}, {"priority": -1})
    assert (await east.lines.survey(seen)).changed == []

    *_, urgent = await bench.queued({}, {"priority": 1})
    [(_, _, front)] = (await east.lines.survey(seen)).changed
    assert front.sort_keys[0].negative_priority == -1
    assert await east.claim() == [urgent]
