"""Records a Redis of the present format, with a job in every state. Run it once for each format:

python -m tests.formats.record

A recording of a released format is never made again: it is what users' Redis holds.
"""

import asyncio
import json
from pathlib import Path

from broker.store.holdings import Holding
from broker.store.keys import FORMAT
from tests.ledger.bench import Bench
from workers.ledger.attempts import Placement
from workers.placement.accelerators import Device
from workers.sandbox.folders import private_folder
from workers.sandbox.redis_server import RedisServer

ON_A_GPU = Placement(0, ["node-1"], [Device("nvidia.com/gpu", "L4", "nvidia", 1)])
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


async def fill(bench):
    east = await bench.context()
    await east.record.record_secrets("ada", [Holding("hf", "east", 1, "env", ("TOKEN",))])

    async def placed(name):
        [job_id] = await bench.queued(job(name))
        await east.lines.claim([(await east.line(), ON_A_GPU)], "1")
        return job_id

    await east.end(await placed("succeeded"), exit_code=0, result='{"loss": 0.25, "ids": []}')
    await east.end(await placed("failed"), "failed", reason="Error", message="3", exit_code=3)
    await east.end(await placed("backing off"), "interrupted", reason="Evicted", message="evicted")
    await east.attempts.run(await placed("running"), 1)
    await placed("starting")
    await bench.queued(job("rejected"))
    await east.lines.judge(await east.line(), "never", "NeverFits", "there is no such node")
    [cancelled] = await bench.queued(job("cancelled"))
    await bench.ledger.change("cancel", "ada", [cancelled], admin=False)
    await bench.queued(job("queued", priority=5), job("dependent", after=["queued"]))
    await bench.ada.submit(job("submitted"))
    await east.lease.release()


async def record(url):
    async with Bench(url, "broker") as bench:
        await fill(bench)
        keys = {}
        for key in sorted(await bench.redis.keys()):
            kind = await bench.redis.type(key)
            value = await bench.redis.execute_command(_READ[kind][0], key, *_READ[kind][1:])
            keys[key] = {kind: sorted(value) if kind == "set" else value}
        jobs = [await bench.ada.status(job.id) async for job in bench.ada.jobs()]
    return {"keys": keys, "jobs": [job.model_dump(exclude={"timeline"}) for job in jobs]}


if __name__ == "__main__":
    with private_folder() as folder, RedisServer(folder) as server:
        recording = asyncio.run(record(server.url))
    with Path(__file__).with_name(f"format-{FORMAT}.json").open("x") as file:
        file.write(json.dumps(recording, indent=1) + "\n")
