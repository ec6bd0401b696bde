"""Attempts and the scheduling loop over minutes and hours, with the default settings."""

import asyncio

from tests.support.placement import node
from tests.support.virtual import in_virtual_time, virtual_broker
from workers.manifests.naming import pod_name
from workers.outcomes.outcome import Outcome


def job(gpus=1, **fields):
    return {"run": "train", "resources": {"accelerators": f"L4:{gpus}"}, **fields}


def pod(job_id, attempt=1, rank=0):
    return pod_name("broker", job_id, None, attempt, rank)


@in_virtual_time
async def test_a_timeout_stops_the_job_and_its_gpu_goes_to_the_next():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 1))
        slow, waiting = await broker.submit(job(timeout="20m")), await broker.submit(job())
        assert (await broker.job(slow, after=1195)).state == "running"
        assert (await broker.job(waiting, after=30)).state == "queued"
        assert (await broker.job(slow, after=6)).reason == "DeadlineExceeded"
        assert (await broker.job(waiting)).state == "running"


@in_virtual_time
async def test_a_silent_node_keeps_its_job_for_ten_minutes():
    async with virtual_broker() as broker:
        broker.cluster.add_node(silent := node("a", "L4", 1))
        sent = await broker.submit(job())
        await broker.job(sent)
        silent["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
        broker.cluster.add_node(silent)
        broker.cluster.add_node(node("b", "L4", 1))
        assert (await broker.job(sent, after=595)).reason == "NodeNotReady"
        lost, second = (await broker.job(sent, after=20)).attempts
        assert (lost.reason, second.nodes) == ("NodeLost", ["b"])


@in_virtual_time
async def test_a_large_job_reserves_a_node_after_five_minutes():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 2))
        first, second = await broker.submit(job()), await broker.submit(job())
        large = await broker.submit(job(2))
        early, late = await broker.submit(job()), await broker.submit(job())
        await broker.job(large, after=290)
        broker.cluster.end(pod(first))
        assert (await broker.job(early, after=20)).state == "running"
        broker.cluster.end(pod(second))
        assert (await broker.job(late)).state == "queued"
        broker.cluster.end(pod(early))
        assert (await broker.job(large)).state == "running"


@in_virtual_time
async def test_a_cancel_that_the_worker_has_not_heard_of_still_wins():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 1))
        sent = await broker.submit(job(retries=5))
        await broker.job(sent)
        broker.attempts.find(sent, 1).on_stop_request = lambda job: None
        await broker.cancel(sent)
        broker.cluster.end(pod(sent), 3)
        ended = await broker.job(sent)
        assert (ended.state, ended.attempts[0].outcome) == ("cancelled", "failed")


def refusing_rank_1(cluster):
    """Returns the manifests that it refuses."""
    create, refused = cluster.create, []

    async def create_rank_0(manifest):
        if manifest["metadata"]["labels"]["broker/rank"] == "0":
            return await create(manifest)
        refused.append(manifest)
        return Outcome("interrupted", "NameTaken", "its name is taken")

    cluster.create = create_rank_0
    return create, refused


@in_virtual_time
async def test_a_rank_that_turns_up_late_is_stopped_too():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 2))
        create, refused = refusing_rank_1(broker.cluster)
        sent = await broker.submit(job(num_nodes=2, infra_retries=0))
        await broker.job(sent, after=20)
        await create(refused[0])
        assert (await broker.job(sent, after=20)).active
        assert (await broker.job(sent, after=20)).state == "failed"
        assert broker.cluster.deleted == [pod(sent), pod(sent, rank=1)]


@in_virtual_time
async def test_a_gang_that_lacks_a_rank_has_not_succeeded():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 2))
        refusing_rank_1(broker.cluster)
        sent = await broker.submit(job(num_nodes=2, infra_retries=0))
        await broker.job(sent)
        broker.cluster.end(pod(sent))
        assert (await broker.job(sent)).reason == "NameTaken"


@in_virtual_time
async def test_ended_pods_are_deleted_after_a_burst_of_starts_or_within_twenty_seconds():
    async with virtual_broker() as broker:
        broker.cluster.add_node(node("a", "L4", 1))

        async def run_one():
            sent = await broker.submit(job())
            assert (await broker.job(sent)).state == "running"
            broker.cluster.end(pod(sent))
            assert (await broker.job(sent)).state == "succeeded"
            return pod(sent)

        first = await run_one()
        for _ in range(95):
            await run_one()
        assert first in broker.cache.pods
        for _ in range(10):
            last = await run_one()
        assert first not in broker.cache.pods and last in broker.cache.pods
        await asyncio.sleep(0.5)
        assert not broker.cache.pods
