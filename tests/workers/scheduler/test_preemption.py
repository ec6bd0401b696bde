"""Preemption through the real loop, attempts and scripts, in virtual time."""

from tests.support.placement import node
from tests.support.virtual import in_virtual_time, virtual_broker
from workers.config.settings import Settings
from workers.placement.fit import FitResult

TEAMS = {
    "teams": {
        "vision": {"members": ["ada"], "guaranteed": {"l4": 4}},
        "speech": {"members": ["bob"], "guaranteed": {"L4": 2}, "max_gpus": 8},
    }
}


def job(gpus=1, **fields):
    return {"run": "train", "resources": {"accelerators": f"L4:{gpus}"}, **fields}


async def lent(broker):
    """Bob has one job within his guarantee, and a gang that borrows."""
    for name in "ab":
        broker.cluster.add_node(node(name, "L4", 4))
    own = await broker.submit(job(2), "bob")
    await broker.job(own)
    gang = await broker.submit(job(2, num_nodes=3), "bob")
    assert (await broker.job(gang)).state == "running"
    return own, gang


@in_virtual_time
async def test_a_guarantee_is_reclaimed_from_a_whole_gang_after_min_runtime():
    async with virtual_broker(**TEAMS) as broker:
        own, gang = await lent(broker)
        mine = await broker.submit(job(4))
        assert (await broker.job(mine, after=590)).state == "queued"
        waiting = await broker.job(mine, after=15)
        assert (waiting.state, waiting.reason) == ("starting", "Reclaiming")
        assert len(broker.cluster.deleted) == 3 and len(broker.cluster.pods) == 4
        assert (await broker.job(mine, after=30)).state == "running"
        victim = await broker.job(gang)
        assert (victim.state, victim.reason, victim.held) == ("queued", "Reclaimed", None)
        assert victim.message == f"stopped to make room for job {mine} of ada in the team vision"
        assert not any(victim.retries_used.values())
        assert (await broker.job(own)).attempt == 1
        await broker.cancel(mine)
        assert (await broker.job(gang, after=35)).state == "running"


@in_virtual_time
async def test_a_new_leader_keeps_the_room_and_the_accounts():
    async with virtual_broker(**TEAMS) as first:
        _, gang = await lent(first)
        await first.job(gang, after=700)
        mine = await first.submit(job(4))
        assert (await first.job(mine, after=5)).reason == "Reclaiming"
        others = [await first.submit(job(), "eve") for _ in range(6)]
    async with virtual_broker(after=first, **TEAMS) as second:
        assert (await second.job(mine, after=35)).state == "running"
        assert (await second.job(gang)).reason == "Reclaimed"
        states = [(await second.job(each)).state for each in others]
        assert states.count("running") == 2
        assert await second.held() == {"vision": {"L4": 4}, "speech": {"L4": 2}, "": {"L4": 2}}


@in_virtual_time
async def test_limits_and_jobs_that_are_never_stopped():
    async with virtual_broker(**TEAMS) as broker:
        broker.cluster.add_node(node("a", "L4", 8))
        broker.cluster.add_node(node("b", "L4", 1))
        too_large = await broker.submit(job(1, num_nodes=9), "bob")
        assert (await broker.job(too_large, after=1)).reason == "OverGpuLimit"
        once = [await broker.submit(job(infra_retries=0), "bob") for _ in range(6)]
        usual = [await broker.submit(job(), "bob") for _ in range(4)]
        states = [(await broker.job(each)).state for each in (*once, *usual)]
        assert states == ["running"] * 5 + ["queued"] + ["running"] * 3 + ["queued"]
        mine = [await broker.submit(job()) for _ in range(5)]
        await broker.job(mine[0], after=700)
        assert [(await broker.job(each)).state for each in mine] == ["running"] * 4 + ["queued"]
        assert [(await broker.job(each)).state for each in once[:5]] == ["running"] * 5


@in_virtual_time
async def test_new_rules_count_the_jobs_that_already_run():
    async with virtual_broker() as broker:
        _, gang = await lent(broker)
        mine = await broker.submit(job(4))
        assert (await broker.job(mine, after=1000)).state == "queued"
        broker.configure(**TEAMS)
        assert (await broker.job(mine, after=35)).state == "running"
        assert (await broker.job(gang)).reason == "Reclaimed"


@in_virtual_time
async def test_a_removed_owners_jobs_wait_until_the_owner_is_back():
    async with virtual_broker(owners={"bob": {"max_gpus": 1}}) as broker:
        broker.cluster.add_node(node("a", "L4", 4))
        _, second = [await broker.submit(job(), "bob") for _ in range(2)]
        await broker.job(second)
        broker.live.replace(Settings().with_removed(["bob"]))
        assert (await broker.job(second, after=20)).state == "queued"
        broker.configure(owners={"bob": {}})
        assert (await broker.job(second)).state == "running"


@in_virtual_time
async def test_nobody_is_stopped_while_another_context_has_room():
    async with virtual_broker(**TEAMS) as broker:
        _, gang = await lent(broker)
        west = await broker.other_context()
        await broker.job(gang, after=700)
        mine = await broker.job(await broker.submit(job(4)), after=2)
        await west.set_verdict(mine.line, FitResult("now", "InLine", ""))
        assert (await broker.job(gang, after=6)).reason != "Yielding"
        await west.set_verdict(mine.line, FitResult("later", "GpusBusy", ""))
        assert (await broker.job(gang, after=1)).reason == "Yielding"
