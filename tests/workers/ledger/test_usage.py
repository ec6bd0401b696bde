import json
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from broker import AsyncClient, InvalidInput
from broker.cli import main
from broker.query.usage import TIERS, read_gpus_over_time
from broker.store.address import Address
from broker.store.connection import Connection
from tests.support.backend import Backend
from tests.support.guarded_redis import PREFIX, GuardedRedis
from tests.support.meter import record
from tests.support.metrics import scrape
from tests.support.retention import trim
from tests.support.waiting import eventually, eventually_async
from workers.accelerators.offers import Device
from workers.ledger.attempts import PlacementRecord
from workers.ledger.lines import Claim
from workers.outcomes.node_time import bound_interval_of
from workers.outcomes.pod_status import PodView
from workers.sandbox.folders import private_folder

DAY = 86_400
L4 = Device("nvidia.com/gpu", "L4", "nvidia", 2)
GANG = PlacementRecord(0, ["a", "b"], [L4, L4])


async def gpu_seconds(backend):
    return sum(each.gpu_hours for each in await backend.ada.usage()) * 3600


async def claim(east, placement=GANG):
    return (await east.lines.claim([Claim(await east.line(), placement)])).jobs[0].id


async def backdate(backend, job, seconds):
    placement = json.loads(await backend.redis.hget(backend.keys.job(job), "placement"))
    placement["placed_at"] -= seconds
    await backend.redis.hset(backend.keys.job(job), "placement", json.dumps(placement))
    return placement["placed_at"]


async def test_any_range_agrees_with_adding_up_the_attempts(backend, redis_url):
    chance, now = random.Random(7), int(time.time())

    def past():
        return now - int(2 ** chance.uniform(0, 26.4))

    spans = []
    for _ in range(400):
        start, end = sorted([past(), past()])
        who = chance.choice(["ada", "b:ö b"]), chance.choice(["L4", "H100"])
        spans.append((*who, chance.randint(1, 512), start, None if chance.random() < 0.1 else end))
    await record(backend, spans)

    for _ in range(60):
        since, until = sorted([past(), past()])
        since, until = chance.choice([(since, until), (None, until), (since, None), (None, None)])
        rows = await backend.ada.usage(since=since, until=until)
        if not rows:
            assert since and until
            continue
        first, last = rows[0].since, rows[0].until
        for asked, given in ((since, first), (until, last)):
            if asked and asked > min(span[3] for span in spans):
                assert 0 <= asked - given < next(s for s, kept in TIERS if now + 60 - asked < kept)
        expected = {}
        for owner, model, gpus, start, end in spans:
            if (seconds := min(end or last, last) - max(start, first)) > 0:
                expected[owner, model] = expected.get((owner, model), 0) + gpus * seconds / 3600
        assert {(r.owner, r.model): r.gpu_hours for r in rows} == pytest.approx(expected, abs=1e-6)

    connection = Connection(Address.resolve(redis_url, backend.prefix), 10)
    for step, count in ((60, 60), (3600, 168), (DAY, 30)):
        first, means = await read_gpus_over_time(connection, step, count)
        for place in range(count - 1):
            since = first + place * step
            expected = sum(
                gpus * max(0, min(end or now + DAY, since + step) - max(start, since))
                for owner, _, gpus, start, end in spans
                if owner == "ada"
            )
            assert means["ada"][place] == pytest.approx(expected / step)
    await connection.close()


async def test_buckets_expire_and_the_total_stays(backend):
    now = int(time.time())
    await record(backend, [("ada", "L4", 1, now - n * DAY, now - n * DAY + 36) for n in (1, 2000)])
    buckets = await backend.redis.keys(f"{backend.prefix}:usage:[0-9]*")
    for key in buckets:
        step, start = map(int, key.split(":")[-2:])
        assert await backend.redis.expiretime(key) == start + step + dict(TIERS)[step] + 60
    assert {key.split(":")[-2] for key in buckets} == {"3600", "86400"}
    assert await gpu_seconds(backend) == pytest.approx(72)
    [row] = await backend.ada.usage(since=datetime.now(UTC) - timedelta(days=3000))
    assert row.gpu_hours == pytest.approx(0.02)
    with pytest.raises(InvalidInput, match="kept by date only from"):
        await backend.ada.usage(since=now - 1500 * DAY)


async def test_running_and_retried_attempts_count_and_outlast_their_jobs(backend):
    east = await backend.context()
    job, _ = await backend.queued({}, {})
    await claim(east)
    so_far = await eventually_async(lambda: gpu_seconds(backend))
    await east.end(job, "withdrawn")
    await claim(east)

    async def grown():
        return await gpu_seconds(backend) > so_far + 0.2

    await eventually_async(grown)
    await east.end(job, "failed", attempt=2, reason="Error")
    await east.end(job, "failed", attempt=2, reason="Error")
    await east.end((await east.claim())[0])
    attempts = (await backend.ada.status(job)).attempts
    held = 4 * sum(each.ended_at - each.placed_at for each in attempts)
    await trim(backend, jobs=0, events=0)
    assert [job async for job in backend.ada.jobs()] == []
    assert await gpu_seconds(backend) == pytest.approx(held, abs=0.01)


@pytest.mark.parametrize("skew", [0, -9000, 9000])
@pytest.mark.parametrize("nodes", [["a", "b"], []])
async def test_the_pods_own_times_count_whatever_their_clock(backend, nodes, skew):
    east = await backend.context()
    await backend.queued({})
    job = await claim(east, PlacementRecord(0, nodes, [L4, L4]))
    if not nodes:
        assert await backend.ada.usage() == []
    placed_at = await backdate(backend, job, 3600)
    tenure = {"start": placed_at + 100 + skew, "seconds": 900}
    await east.end(job, bound=tenure)
    assert await gpu_seconds(backend) == pytest.approx(4 * 900, abs=0.01)
    assert (await backend.redis.hvals(backend.keys.usage_total))[0].startswith("0 ")


async def test_the_shipped_redis_users_may_do_their_parts(redis_url):
    with private_folder() as folder, (guarded := GuardedRedis(folder)).server:
        async with (
            Backend(guarded.unix("worker"), PREFIX) as backend,
            AsyncClient(guarded.unix("monitor"), prefix=PREFIX) as monitor,
        ):
            now = int(time.time())
            await record(backend, [("ada", "L4", 2, now - 5000, None)])
            assert (await scrape(backend))["broker_jobs", "queued"] == 0
            [row] = await monitor.usage(since=now - 100, until=now - 10)
            assert row.gpu_hours == 0.05


def test_what_pods_say_of_their_tenure():
    def pod(node="a", bound=None, vacated=None):
        times = [f"1970-01-01T00:00:{each}Z" if each else "" for each in (bound, vacated)]
        fields = dict(zip(("bound_at", "vacated_at"), times, strict=True))
        return PodView("p", "u", "j", 1, node, False, True, "ended", **fields)

    both = [pod(bound=10, vacated=30), pod(bound=11, vacated=40)]
    assert bound_interval_of(both, ran=True) == {"start": 10, "seconds": 30}
    assert bound_interval_of([*both, pod(bound=12)], ran=True) == {"start": 10}
    assert bound_interval_of([pod(node=None)], ran=False)["seconds"] == 0
    assert bound_interval_of([], ran=True) is None


def test_time_with_no_worker_is_not_counted_once_the_pod_has_ended(installation, cluster, tmp_path):
    cluster.add_node("node-1")
    worker, client, flag = installation.start_worker(cluster), installation.client, tmp_path / "go"
    # Kubernetes tells whole seconds, so a shorter run may count as none.
    script = f"sleep 1; until [ -e {flag} ]; do sleep 0.05; done"
    job = client.submit({"run": script, "resources": {"accelerators": "L4:2"}})
    placed_at = installation.until(job, state="running").attempts[0].placed_at
    assert worker.stop() == 0
    flag.touch()
    eventually(lambda: cluster.pods()[0]["status"]["phase"] == "Succeeded")
    lasted = time.time() - placed_at
    eventually(lambda: client.usage()[0].gpu_hours * 3600 / 2 > lasted + 3.2)
    installation.start_worker(cluster)
    assert client.wait(job.id, 30).state == "succeeded"
    [row] = client.usage()
    assert (row.owner, row.model) == ("ada", "L4")
    assert row.gpu_hours * 3600 / 2 < lasted + 1


@pytest.fixture
def usage(backend):
    def run(*arguments):
        environment = {"BROKER_REDIS_URL": backend.url, "BROKER_PREFIX": backend.prefix}
        return CliRunner().invoke(main, ["usage", *arguments], env=environment)

    return run


async def test_the_command(backend, usage):
    assert usage().stderr == "No GPU was used yet.\n"
    day = int(time.time()) // DAY * DAY - 5 * DAY
    await record(
        backend, [("bob", "L4", 1, day, day + 1800), ("ada", "H100", 8, day - DAY, day + 2 * DAY)]
    )
    assert [line.split() for line in usage().stdout.splitlines()] == [
        ["OWNER", "GPU", "GPU-HOURS"],
        ["ada", "H100", "576.00"],
        ["bob", "L4", "0.50"],
    ]
    date = f"{datetime.fromtimestamp(day, UTC):%Y-%m-%d}"
    result = usage("--since", date, "--until", f"{date}T12:30+02:00", "--owner", "ada", "--json")
    row = {"owner": "ada", "model": "H100", "gpu_hours": 80, "since": day, "until": day + 36000}
    assert json.loads(result.stdout) == row
    assert usage("--since", str(day + DAY)).stderr.startswith(f"192.00 GPU-hours from {date[:2]}")
    assert usage("--since", "2d").stderr == "No GPU was used in this selection.\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--since yesterday", "write a date"),
        ("--until 2026-02-30", "write a date"),
        ("--since 2026", "write a date"),
        ("--since 1h --until 2h", "ends before it starts"),
        ("--owner=", "it is empty"),
    ],
)
async def test_bad_input(usage, arguments, complaint):
    result = usage(*arguments.split())
    assert result.exit_code == 2
    assert complaint in result.stderr
