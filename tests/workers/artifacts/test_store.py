"""Artifacts in Redis."""

import asyncio
import random

import pytest

from broker.model.artifacts import PackedOutput
from broker.model.sealing import new_private_key
from tests.support.backend import Backend
from tests.support.retention import kinds_of_keys, trim
from workers.artifacts.errors import ArtifactError, TooLarge
from workers.artifacts.store import ArtifactStore
from workers.config.settings import Settings

NOISE = random.Random(1).randbytes(1_200_000)
READERS = (["ada"], None)
AS_OUTPUT = (READERS, PackedOutput(path="model.pt", is_folder=False, attempt=1, rank=0))


async def chunks(content, then=None):
    for start in range(0, len(content), 70_000):
        yield content[start : start + 70_000]
    if then:
        await then()


async def content_of(artifacts, job_id, name):
    return b"".join([part async for part in artifacts.read(await artifacts.find(job_id, name))])


async def left_over(backend):
    return {kind for kind in await kinds_of_keys(backend) if kind.startswith("artifact")}


@pytest.fixture
async def ended(redis_url, prefix):
    """A backend, three ended jobs, and a way to make a store from settings."""
    async with Backend(redis_url, prefix) as backend:
        east, key = await backend.context(), new_private_key()
        await backend.redis.hdel(f"{prefix}:context:east", "identity")
        ids = await backend.queued({}, {}, {})
        await east.claim()
        for job_id in ids:
            await east.end(job_id)
        yield (
            backend,
            ids,
            lambda **given: ArtifactStore(east.lease.scripts, Settings(**given), key),
        )


async def test_an_artifact_is_encrypted_replaced_whole_and_goes_with_its_job(ended):
    backend, [job, *_], store = ended
    artifacts = store(artifacts={"max_job_bytes": 1_300_000})
    for content in (b"", b"x", NOISE, NOISE[::-1], NOISE):
        written = await artifacts.write(job, "ada", "a:b", chunks(content), *AS_OUTPUT)
        assert (written.size, await content_of(artifacts, job, "a:b")) == (len(content), content)
    assert NOISE[100:116] not in await artifacts._ledger.part(written.copy_id, 0)

    async def fail():
        raise OSError

    with pytest.raises(OSError):
        await artifacts.write(job, "ada", "a:b", chunks(NOISE[::-1], fail), *AS_OUTPUT)
    assert await artifacts.of_job(job) == [written]
    assert await content_of(artifacts, job, "a:b") == NOISE

    await trim(backend, jobs=0)
    assert await left_over(backend) == set()
    with pytest.raises(ArtifactError, match="no longer kept"):
        await anext(artifacts.read(written))
    with pytest.raises(ArtifactError, match="job was deleted"):
        await artifacts.write(job, "ada", "late", chunks(b"x"), *AS_OUTPUT)


async def test_a_write_that_hangs_is_invisible_and_gives_way_to_the_next(ended):
    backend, [job, *_], store = ended
    artifacts = store(artifacts={"max_job_bytes": 1_300_000})
    stuck, go_on = asyncio.Event(), asyncio.Event()

    async def hang():
        stuck.set()
        await go_on.wait()

    stale = asyncio.create_task(
        artifacts.write(job, "ada", "m", chunks(NOISE[::-1], hang), *AS_OUTPUT)
    )
    await stuck.wait()
    assert await artifacts.of_job(job) == []
    await artifacts.write(job, "ada", "m", chunks(NOISE), *AS_OUTPUT)
    go_on.set()
    with pytest.raises(ArtifactError, match="another worker"):
        await stale
    assert await content_of(artifacts, job, "m") == NOISE

    # As release 1's retention deletes a job.
    await backend.redis.delete(f"{backend.prefix}:job:{job}")
    await trim(backend)
    assert await left_over(backend) == set()


@pytest.mark.parametrize("limit", ["max_job_bytes", "max_owner_bytes", "max_bytes"])
async def test_an_output_past_a_limit_is_refused_and_takes_no_room(ended, limit):
    backend, [job, *_], store = ended
    artifacts = store(artifacts={limit: 2_000_000})
    await artifacts.write(job, "ada", "first", chunks(NOISE), *AS_OUTPUT)
    with pytest.raises(TooLarge, match=rf"artifacts.{limit} \(2,000,000\)"):
        await artifacts.write(job, "ada", "second", chunks(NOISE), *AS_OUTPUT)
    await artifacts.write(job, "ada", "third", chunks(NOISE[:700_000]), *AS_OUTPUT)
    assert [each.name for each in await artifacts.of_job(job)] == ["first", "third"]
    for each in await artifacts.of_job(job):
        await artifacts.delete(each)
    assert await left_over(backend) == set()


async def test_the_oldest_whole_logs_make_room_and_the_rest_go_with_age(ended):
    backend, ids, store = ended
    artifacts = store(retention={"max_log_bytes": 2_500_000})
    for job in ids:
        await artifacts.write(job, "ada", "log", chunks(NOISE), READERS)
    assert [bool(await artifacts.find(job, "log")) for job in ids] == [False, True, True]
    await trim(backend, logs=0)
    assert await left_over(backend) == set()
