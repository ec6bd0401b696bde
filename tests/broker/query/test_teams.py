"""What clients and the metrics say of teams, on real Redis, with the test as the scheduler."""

import json

import pytest

from broker import AsyncClient, NotFound
from tests.support.meter import record
from tests.support.metrics import scrape
from workers.monitoring import snapshot

TEAMS = {
    "vision": {"members": ["ada", "shop/*"], "guaranteed": {"A100": 4}, "newer_field": 1},
    "speech": {"members": ["cy"]},
}


def asking(accelerators, **fields):
    return {"resources": {"accelerators": accelerators}, **fields}


def run(cli, *args):
    return cli.run(*args).stdout


def table(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
async def shop(backend):
    await backend.redis.hset(backend.keys.rules, "json", json.dumps({"teams": TEAMS}))
    async with AsyncClient(backend.url, owner="shop/1", prefix=backend.prefix) as client:
        yield client


async def test_without_teams(backend, cli):
    await backend.queued(asking("L4:1"))
    assert await backend.ada.teams() == []
    assert "There are no teams" in cli.run("teams").stderr
    assert not any(name.startswith("broker_team") for name, *_ in await scrape(backend))


async def test_guaranteed_used_borrowed_and_waiting(backend, shop, cli, monkeypatch):
    for team, held in {"vision": {"A100": 6}, "": {"L4": 1}, "speech": []}.items():
        await backend.redis.hset(backend.keys.teams, team, json.dumps({"held": held}))
    await shop.submit_many([asking("a100-80gb:2", num_nodes=2)] * 3)
    await backend.bob.submit_many([asking("80GB+:2"), {"run": "true"}])
    await backend.queued(
        asking(["nvidia-l4:2", "A100:8"]),
        {"resources": {"accelerators": "T4", "ordered": [{"accelerators": "L4:1"}, {}]}},
        {"resources": {"instance_type": "4CPU--16GB--A100:1"}},
    )
    assert table(run(cli, "teams")) == [
        "TEAM GPU GUARANTEED USED BORROWED WAITING",
        "speech - 0 0 0 0",
        "vision A100 4 6 2 13",
        "vision L4 0 0 0 3",
        "(no team) 80GB+ 0 0 0 2",
        "(no team) L4 0 1 1 0",
    ]
    last = json.loads(run(cli, "teams", "--json").splitlines()[-1])
    counts = {"guaranteed": 0, "used": 1, "borrowed": 1, "waiting": 0}
    assert last == {"team": None, "model": "L4", **counts}

    metrics = await scrape(backend)
    kinds = ("guaranteed", "used", "borrowed", "waiting")
    assert [metrics[f"broker_team_{kind}_gpus", "vision", "A100"] for kind in kinds] == [
        4,
        6,
        2,
        13,
    ]
    assert metrics["broker_team_waiting_gpus", "", "other"] == 2

    monkeypatch.setattr(snapshot, "_MAX_COUNTING_SECONDS", 0)
    names = {name for name, *_ in await scrape(backend)}
    assert "broker_team_used_gpus" in names
    assert "broker_team_waiting_gpus" not in names


async def test_waiting_gpus_are_counted_over_many_pages(backend, shop):
    await backend.queued(*(asking("A100:1", node_selector={"n": str(n)}) for n in range(700)))
    assert await backend.redis.hlen(backend.keys.lines) == 700
    assert sum(each.waiting for each in await shop.teams()) == 700


async def test_selecting_a_teams_jobs(backend, shop, cli):
    await backend.bob.submit({"group": "g"})
    [own] = await backend.queued({"group": "g"})
    admitted = (await shop.submit({})).id
    await backend.drain()
    submitted = (await shop.submit({"group": "g"})).id
    await backend.bob.submit({})

    async def ids(**selectors):
        return [job.id async for job in backend.bob.jobs(**selectors)]

    assert await ids(team="vision") == [own, admitted, submitted]
    assert await ids(team="vision", group="g", newest_first=True) == [submitted, own]
    assert await ids(team="vision", owner="bob") == await ids(team="speech") == []
    with pytest.raises(NotFound, match="Did you mean vision"):
        await ids(team="visoin")

    assert len(run(cli, "jobs", "--team", "vision", "--json").splitlines()) == 3
    cancelled = run(cli, "cancel", "--team", "vision", "--json").splitlines()
    assert [json.loads(line)["id"] for line in cancelled] == [own, admitted, submitted]


async def test_usage_by_team(backend, shop, cli):
    end = (await backend.redis.time())[0] - 60
    gpus = {"ada": 1, "shop/1": 2, "bob": 4}
    await record(backend, [[owner, "L4", n, end - 3600, end] for owner, n in gpus.items()])
    assert table(run(cli, "usage", "--by-team")) == [
        "TEAM GPU GPU-HOURS",
        "vision L4 3.00",
        "(no team) L4 4.00",
    ]
    rows = [json.loads(line) for line in run(cli, "usage", "--team", "vision", "--json").split()]
    assert [row["owner"] for row in rows] == ["ada", "shop/1"]
    assert set(rows[0]) == {"owner", "model", "gpu_hours", "since", "until"}
    with pytest.raises(NotFound):
        await shop.usage(team="nobody")
