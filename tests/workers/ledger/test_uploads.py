"""Uploads in Redis: stored once, for their owner alone, and for as long as their jobs."""

import json
import random

import pytest

from broker import InvalidInput, KeyConflict, Unreachable
from broker.model.sealing import new_private_key, public_key_of
from broker.model.uploads import PART_BYTES, open_part, unseal_key
from broker.store.keys import ARQ_PAYLOAD
from tests.code.folders import make
from tests.ledger.bench import Context, command, payload
from tests.ledger.test_retention import kinds_of_keys, trim
from workers.cluster.selection import config_of
from workers.config.settings import Settings
from workers.kube.auth.contexts import KubeContext
from workers.ledger.lines import LineLedger
from workers.ledger.uploads import UploadLedger
from workers.scheduler.lines import Line
from workers.secrets.selection import SecretSelector

KEY = new_private_key()
NOISE = random.Random(1).randbytes(PART_BYTES)


@pytest.fixture
def job(tmp_path):
    return {"run": "true", "workdir": str(make(tmp_path / "work", {"noise": NOISE}))}


async def serve(bench, name="east"):
    context = Context(bench.lease(name))
    key = KEY if name == "east" else new_private_key()
    assert await context.lease.acquire(public_key_of(key), "default")
    await context.record.describe(ready=True, message="", gpus=None)
    return context


async def waiting(bench):
    ids = await bench.redis.zrange(bench.keys.commands, 0, -1)
    return [json.loads(await bench.redis.get(ARQ_PAYLOAD + each))["f"] for each in ids]


async def traces(bench):
    return {kind for kind in await kinds_of_keys(bench) if "upload" in kind}


async def test_a_sweep_sends_its_files_once_and_a_key_knows_them(bench, job, tmp_path):
    with pytest.raises(Unreachable, match="no key to encrypt"):
        await bench.ada.submit(job)
    await serve(bench)
    sweep = job | {"key": "k", "matrix": {"N": list(range(501))}}
    await bench.ada.submit_many([sweep])
    await bench.ada.submit(job)
    assert (await waiting(bench)).count("upload_part") == 2
    await bench.drain()

    assert not any(each.new for each in await bench.ada.submit_many([sweep]))
    make(tmp_path / "work", {"more": ""})
    with pytest.raises(KeyConflict, match="or other files"):
        await bench.ada.submit_many([sweep])
    assert await waiting(bench) == []
    (tmp_path / "work/more").unlink()
    await bench.ada.submit(job)
    assert await waiting(bench) == ["upload_keys", "launch"]


async def test_it_goes_with_its_last_job(bench, job):
    east = await serve(bench)
    _, keyed = await bench.queued(job, job | {"key": "k", "group": "another spec"})
    for each in await east.claim(2):
        await east.end(each)
    await trim(bench, jobs=0, uploads=0)
    retry = await bench.ada.retry(keyed)
    await bench.drain()
    assert await bench.states(retry.id) == ["queued"]
    await trim(bench, keys=0, uploads=0)
    assert "upload" in await traces(bench)

    await east.end(*await east.claim())
    await trim(bench, keys=0)
    assert await traces(bench) == set()


async def test_one_whose_jobs_never_came_goes_too(bench, job):
    await serve(bench)
    await bench.ada.submit(job)
    [launch] = await bench.redis.zrange(bench.keys.commands, -1, -1)
    await bench.redis.zadd(bench.keys.commands, {launch: 10**14})
    await bench.drain(leaving=1)
    await trim(bench, uploads=0)
    await bench.redis.zrem(bench.keys.commands, launch)
    await trim(bench)
    assert "upload" in await traces(bench)
    await trim(bench, uploads=0)
    assert await traces(bench) == set()


async def test_a_cancel_that_overtakes_the_upload_spares_the_other_jobs(bench, job):
    await serve(bench)
    ids = [each.id for each in await bench.ada.submit_many([job, job])]
    await bench.push(payload("cancel", command({"ids": ids[:1]})))
    await bench.drain()
    assert await bench.states(*ids) == ["cancelled", "queued"]


async def test_a_job_whose_contexts_are_forgotten_is_rejected(bench, job):
    east = await serve(bench)
    [early] = await bench.queued(job)
    west = await serve(bench, "west")
    [late] = await bench.queued(job)
    await east.lease.release()
    assert await bench.scripts.run("context_forget", context="east", owner="ada") == "forgotten"

    site = config_of(bench.settings, KubeContext("west", "", "default", ""), bench.prefix)
    for name, about in (await bench.redis.hgetall(bench.keys.lines)).items():
        line = Line.of(name, json.loads(about), site, SecretSelector([], "west"), 0)
        if refusal := line.shape.refusal:
            await LineLedger(west.lease.scripts).judge(name, "never", refusal.reason, "no key")
    assert await bench.states(early, late) == ["rejected", "queued"]
    assert (await bench.ada.status(early)).reason == "UploadMissing"


async def test_an_owners_uploads_are_capped_and_those_of_ended_jobs_make_room(bench, job, tmp_path):
    bench.settings = Settings(owners={"ada": {"max_upload_bytes": PART_BYTES * 5 // 2}})
    await serve(bench)

    async def edited(number, client=bench.ada):
        make(tmp_path / "work", {"version": str(number)})
        sent = await client.submit(job)
        await bench.drain()
        return await client.status(sent.id)

    async def cancel(sent):
        await bench.push(payload("cancel", command({"ids": [sent.id]}, owner=sent.owner)))
        await bench.drain()

    first, second, refused = [await edited(number) for number in range(3)]
    assert [first.state, second.state, refused.state] == ["queued", "queued", "rejected"]
    assert (refused.reason, "(1,310,720)" in refused.message) == ("UploadLimitReached", True)
    again, bobs = await edited(1), await edited(2, bench.bob)
    assert again.state == bobs.state == "queued"

    await cancel(second)
    assert (await edited(2)).state == "rejected", "another job needs the same files"
    await cancel(again)
    retry = await bench.ada.retry(second.id)
    await bench.drain()
    assert (await edited(2)).state == "rejected", "the retry needs them"
    await cancel(retry)
    fitted = await edited(2)
    assert fitted.state == "queued"
    too_late = await bench.ada.retry(again.id)
    await bench.drain()
    assert (await bench.ada.status(too_late.id)).reason == "UploadMissing"

    for each in (bobs, first, fitted):
        await cancel(each)
    await trim(bench, jobs=0, keys=0)
    assert await traces(bench) == set()


async def test_another_owner_can_neither_run_nor_open_nor_overwrite_it(bench, job):
    east = await serve(bench)
    [ada] = await bench.queued(job)
    packed = (await bench.ada.status(ada)).spec["workdir"]
    name, uploads = packed["upload"], UploadLedger(east.lease.scripts)
    sealed = await uploads.sealed_key("ada", name)

    borrowed = await bench.bob.submit({"run": "true", "workdir": packed})
    await bench.drain()
    assert (await bench.bob.status(borrowed.id)).reason == "UploadMissing"
    with pytest.raises(InvalidInput, match="does not belong to bob"):
        unseal_key(sealed, "bob", name, KEY)
    for function, body in [
        ("upload_part", {"part": 0, "data": "AAAA"}),
        ("upload_keys", {"keys": {"east": "AAAA"}}),
    ]:
        await bench.push(payload(function, command({"upload": name, **body}, owner="bob")))
    await bench.drain()

    assert await uploads.part("bob", name, 0) == bytes(3)
    key = unseal_key(await uploads.sealed_key("ada", name), "ada", name, KEY)
    stored = await uploads.part("ada", name, 0)
    assert NOISE[5000:5032] in open_part(stored, 0, key)
    assert NOISE[5000:5032] not in stored
    with pytest.raises(InvalidInput, match="damaged"):
        open_part(stored, 1, key)


async def test_a_worker_takes_no_local_path(bench):
    await bench.push(payload("launch", command({"jobs": [{"workdir": "/etc"}]})))
    await bench.drain()
    [event] = await bench.events()
    assert "workdir: is a local path" in event.message
