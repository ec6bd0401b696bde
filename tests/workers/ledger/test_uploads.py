"""Uploads in Redis: stored once, for their owner alone, and for as long as their jobs."""

import json
import random

import pytest

from broker import InvalidInput, KeyConflict, Unreachable
from broker.model.sealing import new_private_key, public_key_of
from broker.model.uploads import PART_BYTES, open_part, unseal_key
from broker.store.keys import ARQ_PAYLOAD
from tests.support.backend import Context, command, payload
from tests.support.retention import kinds_of_keys, trim
from tests.support.uploads import make
from workers.cluster.selection import config_of
from workers.config.settings import Settings
from workers.kube.auth.contexts import KubeContext
from workers.ledger.lines import LineLedger
from workers.ledger.uploads import UploadLedger
from workers.manifests.rules.facts import PLAIN
from workers.scheduler.lines import compile_line
from workers.secrets.selection import SecretSelector

KEY = new_private_key()
NOISE = random.Random(1).randbytes(PART_BYTES)


@pytest.fixture
def job(tmp_path):
    return {"run": "true", "workdir": str(make(tmp_path / "work", {"noise": NOISE}))}


async def serve(backend, name="east"):
    context = Context(backend.lease(name))
    key = KEY if name == "east" else new_private_key()
    assert await context.lease.acquire(public_key_of(key), "default")
    await context.record.set_status(ready=True, message="", gpus=None)
    return context


async def waiting(backend):
    ids = await backend.redis.zrange(backend.keys.commands, 0, -1)
    return [json.loads(await backend.redis.get(ARQ_PAYLOAD + each))["f"] for each in ids]


async def traces(backend):
    return {kind for kind in await kinds_of_keys(backend) if "upload" in kind}


async def test_a_sweep_sends_its_files_once_and_a_key_knows_them(backend, job, tmp_path):
    with pytest.raises(Unreachable, match="no key to encrypt"):
        await backend.ada.submit(job)
    await serve(backend)
    sweep = job | {"key": "k", "matrix": {"N": list(range(501))}}
    await backend.ada.submit_many([sweep])
    await backend.ada.submit(job)
    assert (await waiting(backend)).count("upload_part") == 2
    await backend.drain()

    assert not any(each.new for each in await backend.ada.submit_many([sweep]))
    make(tmp_path / "work", {"more": ""})
    with pytest.raises(KeyConflict, match="or other files"):
        await backend.ada.submit_many([sweep])
    assert await waiting(backend) == []
    (tmp_path / "work/more").unlink()
    await backend.ada.submit(job)
    assert await waiting(backend) == ["upload_keys", "launch"]


async def test_it_goes_with_its_last_job(backend, job):
    east = await serve(backend)
    _, keyed = await backend.queued(job, job | {"key": "k", "group": "another spec"})
    for each in await east.claim(2):
        await east.end(each)
    await trim(backend, jobs=0, uploads=0)
    retry = await backend.ada.retry(keyed)
    await backend.drain()
    assert await backend.states(retry.id) == ["queued"]
    await trim(backend, keys=0, uploads=0)
    assert "upload" in await traces(backend)

    await east.end(*await east.claim())
    await trim(backend, keys=0)
    assert await traces(backend) == set()


async def test_one_whose_jobs_never_came_goes_too(backend, job):
    await serve(backend)
    await backend.ada.submit(job)
    [launch] = await backend.redis.zrange(backend.keys.commands, -1, -1)
    await backend.redis.zadd(backend.keys.commands, {launch: 10**14})
    await backend.drain(leaving=1)
    await trim(backend, uploads=0)
    await backend.redis.zrem(backend.keys.commands, launch)
    await trim(backend)
    assert "upload" in await traces(backend)
    await trim(backend, uploads=0)
    assert await traces(backend) == set()


async def test_a_cancel_that_overtakes_the_upload_spares_the_other_jobs(backend, job):
    await serve(backend)
    ids = [each.id for each in await backend.ada.submit_many([job, job])]
    await backend.push(payload("cancel", command({"ids": ids[:1]})))
    await backend.drain()
    assert await backend.states(*ids) == ["cancelled", "queued"]


async def test_a_job_whose_contexts_are_forgotten_is_rejected(backend, job):
    east = await serve(backend)
    [early] = await backend.queued(job)
    west = await serve(backend, "west")
    [late] = await backend.queued(job)
    await east.lease.release()
    assert await backend.scripts.run("context_forget", context="east", owner="ada") == "forgotten"

    site = config_of(backend.settings, KubeContext("west", "", "default", ""), backend.prefix)
    for name, about in (await backend.redis.hgetall(backend.keys.lines)).items():
        line = await compile_line(
            name, json.loads(about), site, SecretSelector([], "west"), PLAIN, None
        )
        if refusal := line.shape.refusal:
            await LineLedger(west.lease.scripts).set_verdict(name, refusal)
    assert await backend.states(early, late) == ["rejected", "queued"]
    assert (await backend.ada.status(early)).reason == "UploadMissing"


async def test_an_owners_uploads_are_capped_and_those_of_ended_jobs_make_room(
    backend, job, tmp_path
):
    backend.settings = Settings(owners={"ada": {"max_upload_bytes": PART_BYTES * 5 // 2}})
    await serve(backend)

    async def edited(number, client=backend.ada):
        make(tmp_path / "work", {"version": str(number)})
        sent = await client.submit(job)
        await backend.drain()
        return await client.status(sent.id)

    async def cancel(sent):
        await backend.push(payload("cancel", command({"ids": [sent.id]}, owner=sent.owner)))
        await backend.drain()

    first, second, refused = [await edited(number) for number in range(3)]
    assert [first.state, second.state, refused.state] == ["queued", "queued", "rejected"]
    assert (refused.reason, "(1,310,720)" in refused.message) == ("UploadLimitReached", True)
    again, bobs = await edited(1), await edited(2, backend.bob)
    assert again.state == bobs.state == "queued"

    await cancel(second)
    assert (await edited(2)).state == "rejected", "another job needs the same files"
    await cancel(again)
    retry = await backend.ada.retry(second.id)
    await backend.drain()
    assert (await edited(2)).state == "rejected", "the retry needs them"
    await cancel(retry)
    fitted = await edited(2)
    assert fitted.state == "queued"
    too_late = await backend.ada.retry(again.id)
    await backend.drain()
    assert (await backend.ada.status(too_late.id)).reason == "UploadMissing"

    for each in (bobs, first, fitted):
        await cancel(each)
    await trim(backend, jobs=0, keys=0)
    assert await traces(backend) == set()


async def test_another_owner_can_neither_run_nor_open_nor_overwrite_it(backend, job):
    east = await serve(backend)
    [ada] = await backend.queued(job)
    packed = (await backend.ada.status(ada)).spec["workdir"]
    name, uploads = packed["upload"], UploadLedger(east.lease.scripts)
    sealed = await uploads.sealed_key("ada", name)

    borrowed = await backend.bob.submit({"run": "true", "workdir": packed})
    await backend.drain()
    assert (await backend.bob.status(borrowed.id)).reason == "UploadMissing"
    with pytest.raises(InvalidInput, match="does not belong to bob"):
        unseal_key(sealed, "bob", name, KEY)
    for function, body in [
        ("upload_part", {"part": 0, "data": "AAAA"}),
        ("upload_keys", {"keys": {"east": "AAAA"}}),
    ]:
        await backend.push(payload(function, command({"upload": name, **body}, owner="bob")))
    await backend.drain()

    assert await uploads.part("bob", name, 0) == bytes(3)
    key = unseal_key(await uploads.sealed_key("ada", name), "ada", name, KEY)
    stored = await uploads.part("ada", name, 0)
    assert NOISE[5000:5032] in open_part(stored, 0, key)
    assert NOISE[5000:5032] not in stored
    with pytest.raises(InvalidInput, match="damaged"):
        open_part(stored, 1, key)


async def test_a_worker_takes_no_local_path(backend):
    await backend.push(payload("launch", command({"jobs": [{"workdir": "/etc"}]})))
    await backend.drain()
    [event] = await backend.events("command.")
    assert "workdir: is a local path" in event.message
