import pytest

from broker import NotFound, Refused

SPEC = {"name": "a", "key": "k", "group": "g", "priority": 3, "run": "x", "params": {"N": "1"}}


async def cancelled(bench, *jobs):
    ids = await bench.queued(*jobs)
    await bench.ledger.change("cancel", "ada", ids, admin=False)
    return ids


async def test_a_retry_is_a_new_job_and_the_key_keeps_the_original(bench):
    specs = [SPEC | {"key": key, "envs": {"A": key}} for key in "kl"]
    ids = await cancelled(bench, *specs)
    retries = await bench.ada.retry_many(ids[::-1])
    await bench.drain()
    for original, spec, retry in zip(ids, specs, retries[::-1], strict=True):
        status = await bench.ada.status(retry.id)
        assert (status.state, status.spec) == ("queued", spec | {"key": f"retry:{original}"})
        resent = await bench.ada.submit(spec)
        assert (resent.id, resent.state) == (original, "cancelled")


async def test_a_job_has_one_retry_which_can_have_its_own(bench):
    [original] = await cancelled(bench, {"run": "x"})
    first, second = await bench.ada.retry(original), await bench.ada.retry(original)
    assert (first.new, second.new, second.id) == (True, False, first.id)
    await bench.drain()
    await bench.ledger.change("cancel", "ada", [first.id], admin=False)
    assert [job.new for job in await bench.ada.retry_many([original, first.id])] == [False, True]


async def test_nothing_is_retried_unless_all_have_ended(bench):
    ended = await cancelled(bench, *[{}] * 501)
    [queued] = await bench.queued()
    with pytest.raises(Refused, match="it is queued"):
        await bench.ada.retry_many([*ended, queued])
    with pytest.raises(NotFound):
        await bench.ada.retry_many([*ended, "0" * 24])
    assert await bench.redis.zcard(bench.keys.commands) == 0


async def test_the_stages_of_a_pipeline_are_retried_in_their_order(bench):
    east = await bench.context()
    fetch, prepare, train = await bench.queued(
        {"name": "fetch"}, {"name": "prepare", "after": ["fetch"]}, {"after": ["prepare"]}
    )
    for job, outcome in ((fetch, "succeeded"), (prepare, "failed")):
        await east.claim()
        await east.end(job, outcome)
        await bench.scripts.run("timers_run")

    first, second = await bench.ada.retry_many([prepare, train])
    await bench.drain()
    assert await east.claim(2) == [first.id, None]
    assert (await bench.ada.status(second.id)).spec["after"] == [first.id]
    again = await bench.ada.retry(train)
    assert (again.id, again.new) == (second.id, False)
