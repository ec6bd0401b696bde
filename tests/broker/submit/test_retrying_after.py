"""A retry waits for every job that its original named, or for that job's retry."""

import pytest

from broker.model.dependencies import MAX_AFTER_ENTRIES
from workers.ledger.jobs import JobsRequest


class Pipelines:
    """Jobs that a test takes through their states by hand."""

    def __init__(self, backend, east, stored_by):
        self.backend, self.east, self.stored_by = backend, east, stored_by
        self._running = set()

    async def submit(self, *jobs):
        ids = await self.backend.queued(*jobs)
        if self.stored_by == "release 1":
            for job_id in ids:
                await self.backend.redis.hdel(self.backend.keys.job(job_id), "after_ids")
        return ids

    async def train_and_evaluate(self, trains=2, group="g"):
        train, evaluate = {"name": "train"}, {"name": "evaluate", "after": ["train"]}
        return await self.submit(*(job | {"group": group} for job in [train] * trains + [evaluate]))

    async def start(self, job_id):
        while job_id not in self._running:
            self._running.update(await self.east.claim())

    async def end(self, job_id, outcome):
        await self.start(job_id)
        await self.east.end(job_id, outcome)
        await self.backend.scripts.run("timers_run")

    async def retry(self, *ids):
        retries = await self.backend.ada.retry_many(ids)
        await self.backend.drain()
        return [job.id for job in retries]

    async def awaited_by(self, job_id):
        return set((await self.backend.ada.status(job_id)).spec.get("after", ()))

    async def waits(self, job_id):
        return (await self.backend.ada.status(job_id)).reason == "DependencyPending"


@pytest.fixture(params=["this release", "release 1"])
async def jobs(backend, request):
    return Pipelines(backend, await backend.context(), request.param)


async def test_it_waits_for_the_jobs_that_have_not_ended(jobs):
    done, failed, running, queued, evaluate = await jobs.train_and_evaluate(4)
    await jobs.train_and_evaluate(group="another")
    await jobs.train_and_evaluate()
    await jobs.end(done, "succeeded")
    await jobs.end(failed, "failed")
    await jobs.start(running)

    again, last = await jobs.retry(failed, evaluate)
    assert await jobs.awaited_by(last) == {done, again, running, queued}
    for job_id in (again, queued, running):
        assert await jobs.waits(last)
        await jobs.end(job_id, "succeeded")
    assert not await jobs.waits(last)


async def test_it_follows_retries_that_were_asked_for_earlier(jobs, backend):
    mended, twice, unseen, evaluate = await jobs.train_and_evaluate(3)
    for job_id in (mended, twice, unseen):
        await jobs.end(job_id, "failed")
    good, bad = await jobs.retry(mended, twice)
    await jobs.end(good, "succeeded")
    await jobs.end(bad, "failed")
    [third] = await jobs.retry(bad)
    submitted = await backend.ada.retry(unseen)

    [last] = await jobs.retry(evaluate)
    assert await jobs.awaited_by(last) == {good, third, submitted.id}


async def test_it_does_not_run_while_a_named_job_stays_failed(jobs, backend):
    first, second, evaluate = await jobs.train_and_evaluate()
    await jobs.end(first, "failed")
    await backend.ledger.cancel(JobsRequest("ada", [second]))
    first_again, too_soon = await jobs.retry(first, evaluate)
    status = await backend.ada.status(too_soon)
    assert (status.state, status.reason) == ("cancelled", "DependencyFailed")
    assert second in status.message

    # As a second `retry --group` selects them.
    *_, second_again, _, last = await jobs.retry(first, second, evaluate, too_soon)
    assert await jobs.awaited_by(last) == {first_again, second_again}


async def test_a_job_that_failed_by_itself_waits_only_for_new_retries(jobs):
    old_train, _ = await jobs.train_and_evaluate(1)
    await jobs.end(old_train, "failed")
    kept, redone, evaluate = await jobs.train_and_evaluate()
    for job_id, outcome in ((kept, "succeeded"), (redone, "succeeded"), (evaluate, "failed")):
        await jobs.end(job_id, outcome)
    again, last = await jobs.retry(redone, evaluate)
    # Release 1 did not record which jobs a name stood for.
    assert await jobs.awaited_by(last) == {again, *[kept] * (jobs.stored_by != "release 1")}


async def test_a_sweep_of_pipelines_stays_paired(jobs):
    matrix = {"matrix": {"N": [1, 2]}}
    one, two, *evaluations = await jobs.submit(
        matrix | {"name": "train"}, matrix | {"after": ["train"], "group": "elsewhere"}
    )
    await jobs.backend.ledger.cancel(JobsRequest("ada", evaluations))
    assert [await jobs.awaited_by(each) for each in await jobs.retry(*evaluations)] == [
        {one},
        {two},
    ]


async def test_a_job_that_was_cancelled_on_arrival_waits_too(jobs, backend):
    [failed] = await jobs.submit({})
    await jobs.end(failed, "failed")
    train, evaluate = await jobs.submit({"name": "train"}, {"after": [failed, "train"]})
    assert await backend.states(evaluate) == ["cancelled"]
    again, last = await jobs.retry(failed, evaluate)
    assert await jobs.awaited_by(last) == {again, train}


async def test_another_owners_retry_of_their_own_job_counts(jobs, backend):
    train, evaluate = await jobs.train_and_evaluate(1)
    await jobs.end(train, "failed")
    [again] = await jobs.retry(train)
    assert await jobs.awaited_by((await backend.bob.retry(evaluate)).id) == {again}


async def test_a_job_that_is_no_longer_retained_is_not_waited_for(jobs, backend):
    gone, failed, evaluate = await jobs.train_and_evaluate()
    await jobs.end(gone, "succeeded")
    await jobs.end(failed, "failed")
    await backend.redis.delete(backend.keys.job(gone))
    again, last = await jobs.retry(failed, evaluate)
    assert await jobs.awaited_by(last) == {again}


async def test_it_can_wait_for_more_jobs_than_after_can_spell(jobs, backend):
    count = MAX_AFTER_ENTRIES + 5
    *trains, evaluate = await jobs.train_and_evaluate(count)
    for _ in range(2):
        await backend.ledger.cancel(JobsRequest("ada", [evaluate]))
        [evaluate] = await jobs.retry(evaluate)
        assert f"{len(trains)} jobs have yet" in (await backend.ada.status(evaluate)).message
