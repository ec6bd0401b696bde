"""The heavy things that one owner can do within the stated limits, and the nodes for them.

Each case returns once the worker has done the work, and raises if the result is not the one
that it was written for. It returns a remark for the report, or nothing.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from benchmarks.rig import Rig
from benchmarks.speed.figures import wait_for
from benchmarks.speed.scenery import JOB, add_namespace, plain_redis, pods_in, sweep
from broker import AsyncClient, Client
from broker.model.commands import MAX_SPECS_PER_QUERY
from broker.model.dependencies import MAX_DEPENDENCIES
from broker.model.resources import MAX_OPTIONS
from broker.types import Json
from workers.manifests import naming
from workers.sandbox.nodes import node_manifest

_RANKS = 1000
_LOG_LINES = 70_000  # About all that a node keeps.
_PATIENCE_SECONDS = 280
_BUSY = {"accelerators": "A100:1", "cpus": 1, "memory": 1}


class WrongResult(Exception):
    """A case did not do what it is meant to, so its figures would say nothing."""


class Scene:
    """One case's installation, whose prefix and namespace are `name`, and its heavy owner."""

    def __init__(self, servers: Rig, name: str) -> None:
        self.servers = servers
        self.name = name
        self.redis = plain_redis(servers)
        self.client = servers.running.enter_context(
            Client(servers.redis.url, owner="bench", prefix=name, timeout=_PATIENCE_SECONDS)
        )

    def until(self, count: int, state: str) -> None:
        index = f"{self.name}:index:{state}:bench"
        _until(lambda: self.redis.zcard(index) == count)

    def until_pods_are_gone(self, job_id: str) -> None:
        rest, own = self.servers.planes["east"].rest, f"{naming.JOB}={job_id}"
        _until(lambda: not rest.get(pods_in(self.name), labelSelector=own, limit=1)["items"], 1)


def add_nodes(servers: Rig) -> None:
    """Free L4s for a gang, and an A100 that stays taken, so that jobs can wait for it."""
    nodes = [node_manifest(f"n{n}", "NVIDIA-L4", 8) for n in range(_RANKS // 8)]
    busy = node_manifest("busy", "NVIDIA-A100-SXM4-80GB", 1, 128, agent=False)
    servers.create_all("Node", [*nodes, busy])
    add_namespace(servers, "others")
    main = {"name": "main", "image": "other", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    pod = {"metadata": {"name": "other"}, "spec": {"nodeName": "busy", "containers": [main]}}
    servers.create_all("Pod", [pod], "others")


def _until(condition: Callable[[], object], step: float = 0.1) -> None:
    wait_for(condition, _PATIENCE_SECONDS, step)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise WrongResult(what)


def _gang(ranks: int = _RANKS, **fields: object) -> Json:
    return next(sweep(1, num_nodes=ranks, **fields))


def _heavy(number: int) -> Json:
    """A shape of its own, with the most options."""
    options = [{"cpus": 1 + n} for n in range(MAX_OPTIONS)]
    return {
        "run": "train",
        "resources": {"accelerators": "A100:1", "memory": f"{1000 + number}M", "any_of": options},
        "tolerations": [{"key": f"taint-{n}", "operator": "Exists"} for n in range(100)],
    }


def _render(scene: Scene, *, jobs: int, script_bytes: int) -> str:
    """A refusal for the reply's size is a right answer too."""
    gangs = [_gang(name=f"gang-{n}", run="#" * script_bytes) for n in range(jobs)]
    answers = scene.client.render_many(gangs)
    _require(len(answers) == jobs, "not every job was answered")
    refusals = [each.message for each in answers if len(each.manifests) < _RANKS]
    return f"{len(refusals)} of {jobs} refused: {refusals[0]}" if refusals else ""


def _fit(scene: Scene) -> None:
    gangs = [_heavy(n) | {"num_nodes": 1 + n % 2 * _RANKS} for n in range(MAX_SPECS_PER_QUERY)]
    fits = {each.fit for each in scene.client.fit_many(gangs)}
    _require(fits == {"later", "never"}, f"the answers were {fits}")


def _wait_until_explained(scene: Scene, jobs: list[Json]) -> None:
    last = scene.client.submit_many(jobs)[-1]
    scene.until(len(jobs), "queued")
    _until(lambda: any(each.fit == "later" for each in scene.client.status(last.id).obstacles), 0.5)


def _heavy_jobs(scene: Scene) -> None:
    _wait_until_explained(scene, [_heavy(n) for n in range(200)])


def _secret(scene: Scene) -> None:
    shapes = (_BUSY | {"memory": f"{1000 + n}M"} for n in range(12_000))
    _wait_until_explained(scene, [{"run": "train", "resources": each} for each in shapes])
    [delivery] = scene.client.create_secret("token", {"TOKEN": "a made-up value"})
    _require(delivery.status == "stored", f"the secret is {delivery.status}")
    time.sleep(10)  # Nothing shows when the worker has built the lines' pods anew.


def _cancelled_gang(scene: Scene) -> str:
    job = scene.client.submit(_gang(envs={"BROKER_SANDBOX_SECONDS": 3600}))
    scene.until(1, "running")
    began = time.perf_counter()
    scene.client.cancel(job.id)
    scene.until(1, "cancelled")
    seconds = time.perf_counter() - began
    scene.until_pods_are_gone(job.id)
    return f"cancelled in {seconds:.0f} s"


def _failed_gang(scene: Scene) -> None:
    """Smaller, because the API server needs so long for a large gang."""
    job = scene.client.submit(
        _gang(250, envs={"BROKER_SANDBOX_SECONDS": 10, "BROKER_SANDBOX_EXIT_CODE": 3})
    )
    scene.until(1, "failed")
    _require(scene.client.status(job.id).exit_code == 3, "it failed for another reason")
    scene.until_pods_are_gone(job.id)


def _owners(scene: Scene) -> None:
    owners = [f"owner-{n}" for n in range(2000)]
    unsent = iter(owners)

    async def submit() -> None:
        for owner in unsent:
            async with AsyncClient(scene.servers.redis.url, owner=owner, prefix=scene.name) as own:
                await own.submit({"run": "train", "resources": _BUSY})

    async def submit_all() -> None:
        await asyncio.gather(*(submit() for _ in range(16)))

    asyncio.run(submit_all())
    indexes = [f"{scene.name}:index:queued:{owner}" for owner in owners]
    _until(lambda: scene.redis.exists(*indexes) == len(owners), 0.5)


def _cancel(scene: Scene) -> None:
    jobs = scene.client.submit_many(sweep(50_000, resources=_BUSY))
    scene.until(len(jobs), "queued")
    scene.client.cancel_many(job.id for job in jobs)
    scene.until(len(jobs), "cancelled")


def _cancel_by_selector(scene: Scene) -> None:
    """As `broker cancel --group` does it. Each job leaves a line of its own."""
    jobs = [
        job | {"resources": _BUSY | {"cpus": 1 + n / 1000}} for n, job in enumerate(sweep(5000))
    ]
    scene.client.submit_many(jobs)
    scene.until(len(jobs), "queued")
    selected = scene.client.jobs(owner="bench", group="sweep", state="queued")
    scene.client.cancel_many(job.id for job in selected)
    scene.until(len(jobs), "cancelled")


def _dependencies(scene: Scene) -> None:
    """Many jobs wait for one, and a few wait for all of those. Then the first is cancelled."""
    first = {"name": "first", "run": "prepare", "resources": _BUSY}
    middle = sweep(MAX_DEPENDENCIES, resources=_BUSY, after=["first"])
    last = [{"name": f"last-{n}", "run": "report", "after": ["train"]} for n in range(5)]
    jobs = scene.client.submit_many([first, *middle, *last])
    scene.until(len(jobs), "queued")
    scene.client.cancel(jobs[0].id)
    scene.until(len(jobs), "cancelled")


def _logs(scene: Scene) -> None:
    """Sixteen readers at once take the whole log of a running job."""
    job = scene.client.submit(JOB | {"run": f"seq -f %0100.0f {_LOG_LINES}; sleep 600"})
    scene.until(1, "running")
    _until(lambda: any(int(n.text) == _LOG_LINES for n in scene.client.logs(job.id, tail=1)), 1)

    async def count_lines() -> int:
        async with AsyncClient(scene.servers.redis.url, owner="bench", prefix=scene.name) as own:
            return sum([1 async for _ in own.logs(job.id)])

    async def read() -> list[int]:
        return await asyncio.gather(*(count_lines() for _ in range(16)))

    _require(set(asyncio.run(read())) == {_LOG_LINES}, "lines are missing")
    scene.client.cancel(job.id)
    scene.until_pods_are_gone(job.id)


CASES: dict[str, Callable[[Scene], str | None]] = {
    "render": partial(_render, jobs=25, script_bytes=10),
    "render-script": partial(_render, jobs=5, script_bytes=100_000),
    "fit": _fit,
    "heavy-jobs": _heavy_jobs,
    "secret": _secret,
    "owners": _owners,
    "cancel": _cancel,
    "selector": _cancel_by_selector,
    "dependencies": _dependencies,
    "logs": _logs,
    "cancelled-gang": _cancelled_gang,
    "failed-gang": _failed_gang,
}
