import pytest

from broker import InvalidInput, JobSpec, NotFound, Refused
from workers.ledger.jobs import JobsRequest

SPEC = {"name": "a", "key": "k", "group": "g", "priority": 3, "run": "x", "params": {"N": "1"}}


async def cancelled(backend, *jobs):
    ids = await backend.queued(*jobs)
    await backend.ledger.cancel(JobsRequest("ada", ids))
    return ids


async def test_a_retry_is_a_new_job_and_the_key_keeps_the_original(backend):
    specs = [SPEC | {"key": key, "envs": {"A": key}} for key in "kl"]
    ids = await cancelled(backend, *specs)
    retries = await backend.ada.retry_many(ids[::-1])
    await backend.drain()
    for original, spec, retry in zip(ids, specs, retries[::-1], strict=True):
        status = await backend.ada.status(retry.id)
        assert (status.state, status.spec) == ("queued", spec | {"key": f"retry:{original}"})
        resent = await backend.ada.submit(spec)
        assert (resent.id, resent.state) == (original, "cancelled")


async def test_a_job_has_one_retry_which_can_have_its_own(backend):
    [original] = await cancelled(backend, {"run": "x"})
    first, second = await backend.ada.retry(original), await backend.ada.retry(original)
    assert (first.new, second.new, second.id) == (True, False, first.id)
    await backend.drain()
    await backend.ledger.cancel(JobsRequest("ada", [first.id]))
    assert [job.new for job in await backend.ada.retry_many([original, first.id])] == [False, True]


async def test_nothing_is_retried_unless_all_have_ended(backend):
    ended = await cancelled(backend, *[{}] * 501)
    [queued] = await backend.queued()
    with pytest.raises(Refused, match="it is queued"):
        await backend.ada.retry_many([*ended, queued])
    with pytest.raises(NotFound):
        await backend.ada.retry_many([*ended, "0" * 24])
    assert await backend.redis.zcard(backend.keys.commands) == 0


async def test_the_stages_of_a_pipeline_are_retried_in_their_order(backend):
    east = await backend.context()
    fetch, prepare, train = await backend.queued(
        {"name": "fetch"}, {"name": "prepare", "after": ["fetch"]}, {"after": ["prepare"]}
    )
    for job, outcome in ((fetch, "succeeded"), (prepare, "failed")):
        await east.claim()
        await east.end(job, outcome)
        await backend.scripts.run("timers_run")

    first, second = await backend.ada.retry_many([prepare, train])
    await backend.drain()
    assert await east.claim(2) == [first.id, "empty"]
    assert (await backend.ada.status(second.id)).spec["after"] == [first.id]
    again = await backend.ada.retry(train)
    assert (again.id, again.new) == (second.id, False)


async def test_overrides_change_only_the_new_retries(backend):
    resources = {"accelerators": "L4:1", "memory": 8}
    old, other = await cancelled(
        backend, *(SPEC | {"key": key, "envs": {"A": "1"}, "resources": resources} for key in "kl")
    )
    overrides = {"resources": {"memory": 64}, "envs": {"B": 2}, "command": ["y"]}
    first = await backend.ada.retry(old, overrides=overrides)
    await backend.drain()
    spec = (await backend.ada.status(first.id)).spec
    assert (spec["envs"], spec["command"], "run" in spec) == ({"A": "1", "B": "2"}, ["y"], False)
    expected = JobSpec(resources=resources | {"memory": 64}).as_dict()
    assert spec["resources"] == expected["resources"]

    again, second = await backend.ada.retry_many([old, other])
    assert (again.id, again.new, second.new) == (first.id, False, True)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"envs": {"N": "2"}}, "N is a param"),
        ({"key": "other"}, "cannot change key"),
        ({"resources": {"memry": 1}}, "overrides: resources.memry"),
        ({"workdir": "no-such-folder"}, "no-such-folder"),
    ],
)
async def test_a_bad_override_retries_nothing(backend, overrides, words):
    [job] = await cancelled(backend, SPEC)
    with pytest.raises(InvalidInput, match=words):
        await backend.ada.retry(job, overrides=overrides)
    assert await backend.redis.zcard(backend.keys.commands) == 0
