"""Records this release's Redis, with a job in every state and each kind of stored data.

python -m tests.formats.record

Run it once for each release. A release is never recorded again: it is what users' Redis holds.
"""

import asyncio
import json
from base64 import b64encode
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import redis

from broker.model.logs import Tail
from broker.model.sealing import public_key_of
from broker.store.keys import FORMAT
from broker.store.secret_refs import SecretRef
from tests.support.backend import Backend, Context
from tests.support.clusters import Cluster
from tests.support.recordings import give_identity
from tests.support.uploads import make
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.accelerators.offers import Device
from workers.ledger.attempts import PlacementRecord
from workers.ledger.jobs import JobsRequest
from workers.ledger.lines import Claim
from workers.ledger.logs import LogLedger
from workers.placement.fit import FitResult
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.redis_server import RedisServer
from workers.secrets.records import SecretRecords

# The key in the recorded cluster's identity Secret, which opens the upload.
IDENTITY = b64encode(bytes(range(32))).decode()
_READ = {
    "string": ("GET",),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    "list": ("LRANGE", 0, -1),
    "stream": ("XRANGE", "-", "+"),
}


def job(name, **fields):
    common = {"group": "g", "envs": {"A": "010"}, "params": {"SEED": "1"}, "run": "true"}
    return {"name": name, "key": name, "resources": {"accelerators": "L4:1"}, **common, **fields}


def fill_by_a_worker(url, folder):
    """What takes a cluster to make: rules, a team's past use, outputs and a whole log."""
    with (
        ControlPlane("east", folder / "east") as plane,
        NodeAgent(plane) as agent,
        closing(Installation(url, "broker", folder)) as installation,
    ):
        cluster, client = Cluster(plane, agent), installation.client
        give_identity(cluster, IDENTITY)
        cluster.add_node("node-1")
        teams = {"vision": {"members": ["ada"], "guaranteed": {"L4": 2}}}
        worker = installation.start_worker(cluster, settings={"teams": teams})
        run = "seq 3000; echo weights >model.pt"
        trained = client.submit(job("trained", run=run, outputs=["model.pt"], tags={"run": "7"}))
        assert client.wait(trained.id, 60).state == "succeeded"
        eventually(lambda: not cluster.pods())
        assert worker.stop() == 0


async def fill(backend, folder):
    east = Context(backend.lease())
    await east.lease.acquire(public_key_of(IDENTITY), "default")
    await east.record.set_status(ready=True, message="", gpus=None)
    secret = SecretRef("hf", "east", 1, "env", ("TOKEN",))
    await SecretRecords(east.lease.scripts).record_secrets("ada", [secret])

    async def placed(name, model="L4"):
        [job_id] = await backend.queued(job(name, resources={"accelerators": f"{model}:1"}))
        placement = PlacementRecord(0, ["node-1"], [Device("nvidia.com/gpu", model, "nvidia", 1)])
        await east.lines.changes()
        await east.lines.claim([Claim(await east.line(), placement)])
        return job_id

    # On a model of its own, whose usage no unended job adds to.
    logged = await placed("logged", "H100")
    await east.attempts.set_running(logged, 1)
    await asyncio.sleep(0.1)
    await east.end(logged, logged=[0])
    tail = Tail([(10**18, "last words")]).stored(["ada"], None)
    await LogLedger(east.lease.scripts, 10**6).save(logged, 1, 0, tail)

    await east.end(await placed("succeeded"), exit_code=0, result='{"loss": 0.25, "ids": []}')
    await east.end(await placed("failed"), "failed", reason="Error", message="3", exit_code=3)
    await east.end(await placed("backing off"), "interrupted", reason="Evicted", message="evicted")
    await east.attempts.set_running(await placed("running"), 1)
    await placed("starting")
    await backend.queued(job("rejected"))
    await east.lines.set_verdict(
        await east.line(), FitResult("never", "NeverFits", "there is no such node")
    )
    [cancelled] = await backend.queued(job("cancelled"))
    await backend.ledger.cancel(JobsRequest("ada", [cancelled]))
    await backend.queued(
        job("queued", priority=5),
        job("dependent", after=["queued"]),
        job("handler", after=["queued"], when="always"),
    )
    workdir = make(folder / "work", {"answer": "42"})
    await backend.queued(job("uploaded", workdir=str(workdir), run='cat answer > "$BROKER_RESULT"'))
    await backend.queued(*(job(f"capped {n}", group="capped", max_parallel=1) for n in (1, 2)))
    [held] = await backend.queued(job("on hold"))
    async with backend.serving():
        await backend.ada.hold(held)
    await backend.ada.submit(job("submitted"))
    await east.lease.release()


def dump(url):
    keys = {}
    # An upload's parts are bytes, which this carries through JSON.
    with redis.Redis.from_url(
        url, decode_responses=True, encoding_errors="surrogateescape"
    ) as store:
        for key in sorted(store.keys()):
            kind = store.type(key)
            value = store.execute_command(_READ[kind][0], key, *_READ[kind][1:])
            keys[key] = {kind: sorted(value) if kind == "set" else value}
    return keys


async def record(url, folder):
    async with Backend(url, "broker") as backend:
        await fill(backend, folder)
        jobs = [await backend.ada.status(job.id) async for job in backend.ada.jobs()]
        [hours] = [each.gpu_hours for each in await backend.ada.usage() if each.model == "H100"]
        return {
            "keys": dump(url),
            "jobs": [job.model_dump(exclude={"timeline"}) for job in jobs],
            "identity": IDENTITY,
            "h100_hours": hours,
        }


if __name__ == "__main__":
    with private_folder() as folder, RedisServer(folder) as server:
        fill_by_a_worker(server.url, folder)
        recording = asyncio.run(record(server.url, folder))
    release = version("kube-broker").partition(".")[0]
    with Path(__file__).with_name(f"format-{FORMAT}-release-{release}.json").open("x") as file:
        file.write(json.dumps(recording, indent=1) + "\n")
