"""Redis checks each claim against the teams' counts, whatever its scheduler believed."""

import pytest

from broker.model.teams import Team
from workers.accelerators.offers import Device
from workers.ledger.attempts import PlacementRecord
from workers.ledger.lines import Claim
from workers.ledger.teams import Charge, TeamClaim
from workers.queueing.entitlements import Grant
from workers.queueing.preemption import RunningJob
from workers.queueing.teams import TeamRules

RULES = TeamRules(
    {
        "a": Team(members=["ada"], guaranteed={"L4": 1}, max_gpus=3),
        "b": Team(members=["bob"], guaranteed={"L4": 2}),
    },
    min_runtime=0,
    half_life=100,
)
ONE_GPU = PlacementRecord(0, ["node"], [Device("nvidia.com/gpu", "L4", "nvidia", 1)])


@pytest.fixture
async def contexts(backend):
    both = [await backend.context(name) for name in ("east", "west")]
    for each in both:
        await each.lines.teams.recount(RULES, {})
        await each.lines.teams.set_installed({"L4": 2})
    for client in (backend.ada, backend.bob):
        await client.submit_many([{"run": "true"}] * 5)
    await backend.drain()
    return both


async def claim(context, owner, *, preemptible=True, stopping=None, floor=1):
    lines = type(context.lines)(context.lease.scripts)
    [line] = (name for name, whose, _ in (await lines.changes()).changed if whose == owner)
    victims = [RunningJob(stopping, 1, "ada", "L4", 1, {}, 0)] if stopping else []
    grant = Grant(not victims, victims, dict.fromkeys(victims, floor))
    team = TeamClaim(Charge.of(RULES, owner, "L4", 1, preemptible=preemptible), grant)
    [answer] = (await lines.claim([Claim(line, ONE_GPU, team=team)])).jobs
    return getattr(answer, "id", answer)


async def test_max_gpus_counts_all_contexts(contexts):
    east, west = contexts
    first, *others = [await claim(each, "ada") for each in (east, west, east, west)]
    assert others.count("limit") == 1
    await east.end(first)
    assert await claim(west, "ada") != "limit"


async def test_jobs_that_are_never_stopped_leave_every_guarantee_whole(contexts):
    answers = [await claim(each, "ada", preemptible=False) for each in (*contexts, contexts[0])]
    assert [each == "limit" for each in answers] == [False, False, True]
    assert await claim(contexts[0], "bob", stopping=answers[0]) == "limit"


async def test_two_contexts_cannot_both_take_a_teams_one_borrowed_gpu(backend, contexts):
    east, west = contexts
    here, there = await claim(east, "ada"), await claim(west, "ada")
    assert await claim(east, "bob", stopping=here) != "limit"
    assert await claim(west, "bob", stopping=there) == "limit"
    jobs = await backend.scripts.read_jobs([here, there])
    assert [job.reclaimed for job in jobs] == [True, False]


async def test_two_contexts_cannot_both_stop_jobs_for_the_rest_of_one_guarantee(contexts):
    east, west = contexts
    here, there, _ = [await claim(each, "ada") for each in (east, west, east)]
    await claim(east, "bob")
    assert await claim(east, "bob", stopping=here) != "limit"
    assert await claim(west, "bob", stopping=there) == "limit"


async def test_past_use_outlives_a_leader(contexts):
    east, _ = contexts
    await east.end(await claim(east, "ada"))
    successor = type(east.lines)(east.lease.scripts)
    successor.follow_teams(wanted=True)
    use = (await successor.changes()).usage.teams.owners["ada"]
    assert use.rate == 0 and use.past > 0
    assert use.at(use.time + 100, RULES.half_life) == pytest.approx(use.past / 2)
