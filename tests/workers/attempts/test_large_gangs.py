"""What a gang costs as it grows, counted in work and not in time."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from tests.support.placement import node
from tests.support.virtual import in_virtual_time, virtual_broker
from workers.fair_slots import current_owner
from workers.logs import reading
from workers.outcomes.timeouts import PodTimeouts


async def running_gang(broker, ranks):
    for n in range(ranks // 8):
        broker.cluster.add_node(node(f"n{n}", "L4", 8))
    resources = {"accelerators": "L4:1", "cpus": 0.1, "memory": 0.1}
    sent = await broker.submit({"run": "train", "resources": resources, "num_nodes": ranks})
    assert (await broker.job(sent, after=60)).state == "running"
    return sent


@in_virtual_time
async def test_the_looks_at_each_rank_do_not_grow_with_the_gang(monkeypatch):
    looks, lost_at = [], PodTimeouts.lost_at
    monkeypatch.setattr(PodTimeouts, "lost_at", lambda *args: looks.append(1) or lost_at(*args))

    async def looks_for_each(ranks):
        looks.clear()
        async with virtual_broker() as broker:
            sent = await running_gang(broker, ranks)
            for name in broker.cluster.pods:
                broker.cluster.report(name, "Running", {"running": {}})
                await asyncio.sleep(0.005)
            await broker.cancel(sent)
            await broker.job(sent, after=1)
            assert broker.cluster.deleted == list(broker.cluster.pods)
            for name in broker.cluster.pods:
                broker.cluster.end(name, 143)
                await asyncio.sleep(0.005)
            assert (await broker.job(sent, after=1)).state == "cancelled"
        return len(looks) / ranks

    assert await looks_for_each(160) < 1.5 * await looks_for_each(40)


@in_virtual_time
async def test_one_failed_rank_has_all_others_told_together_in_their_owners_turn():
    async with virtual_broker() as broker:
        sent = await running_gang(broker, 40)
        told = []

        async def never_answered(pod, grace):
            told.append(current_owner.get())
            await asyncio.sleep(3600)

        broker.cluster.delete = never_answered
        broker.cluster.end(next(iter(broker.cluster.pods)), 3)
        await broker.job(sent, after=1)
        assert told == ["ada"] * 39


@in_virtual_time
async def test_a_pods_change_wakes_only_the_reader_of_its_own_log():
    async with virtual_broker() as broker:
        pods = broker.attempts.find(await running_gang(broker, 8), 1).pods
        with pods.observed(0) as first, pods.observed(1) as second:
            broker.cluster.end(pods.names[1])
            assert (await first.wait(1), await second.wait(1)) == (False, True)


@in_virtual_time
async def test_logs_open_a_few_at_a_time_by_turns_and_hung_kubelets_hold_up_nobody(monkeypatch):
    asked = []

    async def hang(pod):
        asked.append(pod)
        await asyncio.sleep(3600)

    def streams(api, namespace, pod):
        stream = AsyncMock()
        stream.__aenter__ = lambda _: hang(pod)
        return Mock(log=Mock(return_value=stream))

    monkeypatch.setattr(reading, "PodStreams", streams)
    logs = reading.PodLogs(Mock(), Mock(), Mock())

    async def read(owner):
        pod = SimpleNamespace(name=owner, log_container="main")
        await anext(logs.read(Mock(owner=owner), pod, final=True, follow=True))

    readers = [asyncio.create_task(read(owner)) for owner in ["ada"] * 100 + ["bob"]]
    await asyncio.sleep(0.5)
    assert asked == ["ada"] * 16
    await asyncio.sleep(1)
    assert asked[16:] == ["ada", "bob", *["ada"] * 14]
    for each in readers:
        each.cancel()


@in_virtual_time
async def test_one_owners_many_gangs_leave_room_to_start_other_jobs():
    async with virtual_broker(kubernetes={"api_concurrency": 1}) as broker:
        create = broker.cluster.create

        async def create_slowly(manifest):
            await asyncio.sleep(1)
            return await create(manifest)

        broker.cluster.create = create_slowly
        small = {"run": "train", "resources": {"accelerators": "L4:1", "cpus": 0.1, "memory": 0.1}}
        gangs = [await broker.submit(small | {"num_nodes": 8}) for _ in range(6)]
        for n in range(7):
            broker.cluster.add_node(node(f"n{n}", "L4", 8))
        await asyncio.sleep(2)
        other = await broker.submit(small, owner="bob")
        assert (await broker.job(other, after=1.5)).state == "running"
        assert (await broker.job(gangs[-1])).state == "queued"
        assert (await broker.job(gangs[-1], after=22)).state == "running"
