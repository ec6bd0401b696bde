"""Another owner, who submits one job after another and prints how long each pod took to exist.

It is a process of its own, so that the heavy owner's client cannot hold it up.
"""

import asyncio
import os
import time
from contextlib import suppress

from broker import AsyncClient
from workers.kube.api import Api
from workers.kube.auth.contexts import load_contexts
from workers.manifests.naming import pod_name

MAX_SECONDS = 20
_JOB = {
    "run": "train",
    "resources": {"accelerators": "T4:1", "cpus": 1, "memory": 1},
    "envs": {"BROKER_SANDBOX_SECONDS": 3600},
}


async def _submit_jobs(name: str) -> None:
    api = Api(load_contexts({"KUBECONFIG": os.environ["KUBECONFIG"]}).by_name["east"])
    client = AsyncClient(os.environ["BROKER_REDIS_URL"], owner="other", prefix=name, timeout=300)
    async with api, client:
        for _ in range(2000):
            began, job = time.perf_counter(), None
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_SECONDS):
                    job = await client.submit(_JOB)
                    while not await api.pods(name).find(pod_name(name, job.id, None, 1, 0)):
                        await asyncio.sleep(0.03)
            print(time.perf_counter() - began, flush=True)
            if job:
                await client.cancel(job.id)
            await asyncio.sleep(0.5)


if __name__ == "__main__":
    asyncio.run(_submit_jobs(os.environ["BROKER_PREFIX"]))
