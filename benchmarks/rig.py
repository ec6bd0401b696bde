"""Real Redis, real control planes and real workers, for one run."""

import asyncio
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from broker import Client
from workers.kube.api import Api
from workers.kube.auth.contexts import load_contexts
from workers.sandbox.control_plane import ControlPlane, merge_kubeconfigs
from workers.sandbox.folders import private_folder, write_private
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.processes import Process
from workers.sandbox.redis_server import RedisServer


class Rig:
    def __init__(self, folder: Path, running: ExitStack, names: Iterable[str]) -> None:
        self.folder = folder
        self.running = running
        self.redis = running.enter_context(RedisServer(folder / "redis"))
        self.planes = {n: running.enter_context(ControlPlane(n, folder / n)) for n in names}
        self.kubeconfig = merge_kubeconfigs(list(self.planes.values()), folder / "kubeconfig")
        self._workers = 0
        self._logs: dict[Process, Path] = {}

    def client(self, prefix: str = "broker", owner: str = "bench") -> Client:
        return self.running.enter_context(Client(self.redis.url, owner=owner, prefix=prefix))

    def api(self, context: str = "east", **options: Any) -> Api:
        contexts = load_contexts({"KUBECONFIG": str(self.kubeconfig)})
        return Api(contexts.by_name[context], **options)

    def create_all(
        self,
        kind: str,
        manifests: Iterable[Any],
        namespace: str = "",
        context: str = "east",
        at_once: int = 16,
    ) -> None:
        pending = iter(manifests)

        async def send(api: Api) -> None:
            for manifest in pending:
                await api.of_kind(kind, namespace).create(manifest)

        async def send_all() -> None:
            async with self.api(context) as api:
                await asyncio.gather(*(send(api) for _ in range(at_once)))

        asyncio.run(send_all())

    def start_agent(self, context: str = "east") -> NodeAgent:
        return self.running.enter_context(NodeAgent(self.planes[context]))

    def environment(self, prefix: str = "broker") -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("BROKER_")}
        return inherited | {
            "BROKER_REDIS_URL": self.redis.url,
            "BROKER_PREFIX": prefix,
            "BROKER_USER": "bench",
            "KUBECONFIG": str(self.kubeconfig),
        }

    def log_of(self, worker: Process) -> str:
        return self._logs[worker].read_text()

    def start_worker(
        self,
        prefix: str = "broker",
        settings: Mapping[str, Any] | None = None,
        arguments: Sequence[str] = (),
    ) -> Process:
        """Returns once every context is ready."""
        self._workers += 1
        given = dict(settings or {})
        given["kubernetes"] = {"allowed_contexts": list(self.planes)} | given.get("kubernetes", {})
        config = write_private(self.folder / f"worker-{self._workers}.yaml", json.dumps(given))
        worker = Process(
            [sys.executable, "-m", "broker", "worker", "--config", config, *arguments],
            env=self.environment(prefix),
            log=self.folder / f"worker-{self._workers}.log",
        )
        self.running.callback(worker.kill)
        self._logs[worker] = self.folder / f"worker-{self._workers}.log"
        wanted = set(given["kubernetes"]["allowed_contexts"])
        with Client(self.redis.url, owner="bench", prefix=prefix) as client:
            worker.wait_until(
                lambda: wanted <= {each.name for each in client.contexts() if each.ready},
                "The worker",
                timeout=300,
            )
        return worker


@contextmanager
def rig(*contexts: str) -> Iterator[Rig]:
    with private_folder() as folder, ExitStack() as running:
        yield Rig(folder, running, contexts or ["east"])


def megabytes(process: Process, field: str = "VmHWM") -> float:
    """Peak resident memory; with `VmRSS`, the present one."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
