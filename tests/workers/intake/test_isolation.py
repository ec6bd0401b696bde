"""One owner's slow, large or fatal command holds up nobody else, and no launch is lost."""

import asyncio

import pytest
from redis.exceptions import ConnectionError

from broker.model.commands import MAX_REPLY_BYTES, Command
from tests.support.backend import command, payload
from tests.support.waiting import eventually_async
from workers.config.live import LiveSettings
from workers.intake.entries import QueueEntry
from workers.intake.owner_queues import OwnerQueues, WaitingCommand
from workers.intake.shared_queue import shared_dispatcher
from workers.intake.tries import MAX_TRIES
from workers.ledger.command_log import CommandLog

ONE_JOB = {"jobs": [{"run": "true"}]}


async def test_a_slow_command_holds_up_only_its_own_owner(backend):
    dispatch, go_on = (
        shared_dispatcher(backend.scripts, LiveSettings(backend.settings)).dispatch,
        asyncio.Event(),
    )

    async def handle(entry):
        if "slow" in entry.command["body"]:
            await go_on.wait()
        await dispatch(entry)

    async def three_events():
        return len(await backend.events()) == 3

    for client, name in ((backend.ada, "slow"), (backend.ada, "second"), (backend.bob, "other")):
        await client.submit({"name": name})
    async with backend.serving(handle):
        await eventually_async(backend.events)
        go_on.set()
        await eventually_async(three_events)
    assert [event.name for event in await backend.events()] == ["other", "slow", "second"]


@pytest.mark.parametrize(
    ("earlier", "later", "waits"),
    [
        ("ada cancel", "bob launch", False),
        ("ada cancel", "root drain", False),
        ("ada upload_keys", "bob reprioritize", False),
        ("ada upload_keys", "root reprioritize", True),
        ("root reprioritize", "ada reprioritize", True),
        ("root drain", "ada resume", True),
    ],
)
def test_two_owners_commands_keep_their_order_only_where_it_matters(earlier, later, waits):
    first, second = (WaitingCommand(each.encode(), *each.split()) for each in (earlier, later))
    queues = OwnerQueues(lambda owner: owner == "root")
    queues.replace([first, second], urgent=2)
    assert (queues.take(), queues.take()) == (first, None if waits else second)
    queues.done(first)
    assert queues.take() == (second if waits else None)


@pytest.mark.parametrize(
    ("deaths", "events"),
    [(MAX_TRIES - 1, ["job.queued"]), (MAX_TRIES, ["command.refused", "job.rejected"])],
)
async def test_a_launch_is_set_aside_only_after_enough_deaths(backend, deaths, events):
    launch = command(ONE_JOB)
    for process in range(1, deaths):
        await CommandLog(backend.scripts).begin_try(Command(**launch), str(process))
    dispatcher = shared_dispatcher(backend.scripts, LiveSettings(backend.settings))
    await dispatcher.dispatch(QueueEntry("launch", launch, try_number=deaths + 1))
    assert [each.type for each in await backend.events()] == events


async def test_outages_never_count_against_a_launch(backend):
    async def cut_off(_):
        raise ConnectionError

    job = await backend.ada.submit({"run": "true"})
    dispatcher = shared_dispatcher(backend.scripts, LiveSettings(backend.settings))
    dispatcher.handlers["launch"] = cut_off
    for _ in range(2 * MAX_TRIES):
        with pytest.raises(ConnectionError):
            async with backend.serving(dispatcher.dispatch) as task:
                await asyncio.wait_for(task, 10)
        assert await backend.redis.keys(f"{backend.prefix}:tries:*") == []
    await backend.drain()
    assert await backend.states(job.id) == ["queued"]


async def test_a_reply_past_the_limit_becomes_a_refusal(backend):
    async def wordy(_):
        return {"text": "x" * MAX_REPLY_BYTES}

    dispatcher = shared_dispatcher(backend.scripts, LiveSettings(backend.settings))
    dispatcher.handlers["render"] = wordy
    await dispatcher.dispatch(QueueEntry("render", command({})))
    [refusal] = await backend.events()
    assert "Ask about fewer jobs" in refusal.message


async def test_a_large_body_is_admitted_whole_or_refused_at_the_faulty_job(backend):
    jobs = [{"name": str(n), "run": "x" * 1000} for n in range(100)]
    for body in (jobs, [*jobs, {"rnu": "x"}]):
        await backend.push(payload("launch", command({"jobs": body})))
    await backend.drain()
    queued, [refusal] = await backend.events("job.queued"), await backend.events("command.")
    assert [each.name for each in queued] == [each["name"] for each in jobs]
    assert "jobs[100].rnu: unknown field" in refusal.message


async def test_a_long_cancel_that_ends_with_anothers_job_changes_nothing(backend):
    ids = await backend.queued(*[{"run": "true"}] * 250)
    bobs = await backend.bob.submit({"run": "true"})
    for named, cancelled in (([*ids, bobs.id], 0), (ids, 250)):
        await backend.push(payload("cancel", command({"ids": named})))
        await backend.drain()
        assert len(await backend.events("job.cancelled")) == cancelled


def test_a_flood_of_new_owners_does_not_keep_a_known_owner_waiting():
    queues, order = OwnerQueues(lambda _: False), []
    queues.replace([WaitingCommand(b"first", "ada")], 0)
    queues.done(queues.take())
    flood = [WaitingCommand(b"%d" % n, f"new-{n}") for n in range(100)]
    queues.replace([*flood, *(WaitingCommand(b"a%d" % n, "ada") for n in range(3))], 0)
    while command := queues.take():
        order.append(command.owner)
        queues.done(command)
    assert len(order) == 103 and order[:6].count("ada") == 3
