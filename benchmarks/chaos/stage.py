"""Redis, two audited clusters, and for each a worker and its standby, behind their own proxies."""

import json
import secrets
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

from benchmarks.chaos.audit import POLICY, WORKER
from benchmarks.chaos.proxies import ApiProxy, Network, RedisProxy, network
from benchmarks.chaos.workload import ADMIN, OWNERS
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder, write_private
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.nodes import node_manifest
from workers.sandbox.processes import Process, plain_environment
from workers.sandbox.redis_server import RedisServer
from workers.sandbox.rest import RestError

CONTEXTS = ("east", "west")
LEASE = 2
FENCE = 4
MIN_RUNTIME = 0.5
PODS = "/api/v1/namespaces/default/pods"

_SETTINGS = {
    "lease": LEASE,
    "fence": FENCE,
    "owners": {ADMIN: {"admin": True}},
    # Of 64 GPUs, so that jobs that are not preemptible can borrow a few too.
    "teams": {name: {"members": [name], "guaranteed": {"L4": 28}} for name in OWNERS},
    "scheduling": {"min_runtime": MIN_RUNTIME},
    "kubernetes": {"allowed_contexts": CONTEXTS, "bad_nodes": {"avoid_for": 2}},
}
_NEVER_REWRITE = ("--auto-aof-rewrite-percentage", "0")  # its file is searched for secrets
_UNREACHABLE = 3  # a worker that starts while Redis is away exits with this


class _Plane(ControlPlane):
    def _is_ready(self) -> bool:
        """Restarted under load, a server can serve for minutes without counting as ready."""
        if "kube-scheduler" not in self.processes:  # the first start
            return super()._is_ready()
        try:
            self.rest.get(PODS, limit=1)
        except (OSError, HTTPException, RestError):
            return False
        return True


class Cluster:
    def __init__(self, name: str, folder: Path) -> None:
        flags = ["--audit-policy-file=audit.json", "--audit-log-path=audit.log"]
        self.plane = _Plane(name, folder, [*flags, "--audit-log-maxsize=100000"])
        self.audit_log = folder / "audit.log"
        self.nodes = [node_manifest(f"{name}-{n}", "NVIDIA-L4", 8, 64, "512Gi") for n in range(4)]
        self.worker_token = secrets.token_hex(24)
        write_private(folder / "audit.json", json.dumps(POLICY))
        with (folder / "tokens.csv").open("a") as tokens:
            tokens.write(f"{self.worker_token},{WORKER},{WORKER},system:masters\n")

    def start(self, running: ExitStack) -> None:
        running.enter_context(self.plane)
        for node in self.nodes:
            self.plane.rest.create("/api/v1/nodes", node)
        running.enter_context(NodeAgent(self.plane))


class Seat:
    """A place for one worker process. `revive` does for it what a Deployment would."""

    def __init__(
        self, name: str, cluster: Cluster, redis: RedisServer, net: Network, program: list[str]
    ) -> None:
        context, folder = cluster.plane.name, cluster.plane.folder
        self.api = ApiProxy(net, cluster.plane, cluster.worker_token)
        self.redis = RedisProxy(net, redis.port)
        self.log = folder / f"worker-{context}-{name}.log"
        self.crashes: list[str] = []
        kubeconfig: dict[str, Any] = {
            "clusters": [{"name": context, "cluster": {"server": self.api.url}}],
            "users": [{"name": context, "user": {}}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }
        self._argv = [sys.executable, "-m", *program, "worker", "--context", context]
        self._environment = plain_environment() | {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "BROKER_REDIS_URL": redis.url.replace(f":{redis.port}/", f":{self.redis.port}/"),
            "BROKER_CONFIG": str(write_private(folder / "workers.yaml", json.dumps(_SETTINGS))),
            "KUBECONFIG": str(write_private(folder / f"{name}.yaml", json.dumps(kubeconfig))),
        }
        self._lock = threading.Lock()
        self.process = self.spawn()

    def spawn(self) -> Process:
        return Process(self._argv, env=self._environment, log=self.log)

    def replace(self, signal: int) -> None:
        with self._lock:
            self.process.send_signal(signal)
            self.process.wait(60)
            self.process = self.spawn()

    def revive(self) -> None:
        if not self.process.running and self._lock.acquire(blocking=False):
            try:
                if not self.process.running:
                    if self.process.wait() != _UNREACHABLE:
                        self.crashes.append(self.process.last_output())
                    self.process = self.spawn()
            finally:
                self._lock.release()


class Stage:
    def __init__(self, folder: Path, running: ExitStack, without: str | None) -> None:
        self.folder = folder
        self.redis = running.enter_context(RedisServer(folder / "redis", _NEVER_REWRITE))
        self.clusters = {name: Cluster(name, folder / name) for name in CONTEXTS}
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda cluster: cluster.start(running), self.clusters.values()))
        net = running.enter_context(network())
        program = ["benchmarks.chaos.sabotage", without] if without else ["broker"]
        self.seats = {
            name: [Seat(letter, cluster, self.redis, net, program) for letter in "ab"]
            for name, cluster in self.clusters.items()
        }
        for seat in self.all_seats():
            running.callback(lambda seat=seat: seat.process.kill())

    def all_seats(self) -> list[Seat]:
        return [seat for seats in self.seats.values() for seat in seats]

    def active(self, context: str) -> Seat:
        """The one that last tried to create a pod."""
        return max(self.seats[context], key=lambda seat: seat.api.last_create)

    def revive(self) -> None:
        for seat in self.all_seats():
            seat.revive()


@contextmanager
def stage(without: str | None = None) -> Iterator[Stage]:
    with private_folder() as folder, ExitStack() as running:
        yield Stage(folder, running, without)
