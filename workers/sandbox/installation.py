"""A whole broker on this machine: Redis, two clusters with their nodes, and a worker."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import broker
from workers.sandbox import programs
from workers.sandbox.agent.files import NO_MOUNTS
from workers.sandbox.control_plane import ControlPlane, merge_kubeconfigs
from workers.sandbox.folders import private_folder, write_private
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.nodes import node_manifest
from workers.sandbox.processes import Process
from workers.sandbox.redis_server import RedisServer

_NODES = {
    "east": [node_manifest("east-1", "NVIDIA-L4", 2), node_manifest("east-2", "NVIDIA-L4", 2)],
    "west": [
        node_manifest("west-1", "NVIDIA-H100-80GB-HBM3", 4, cpus=64, memory="512Gi"),
        node_manifest("west-cpu"),
    ],
}

# By name: inside a pod, `all` would take in the real cluster.
_WORKER_CONFIG = f"""\
kubernetes:
  allowed_contexts: [east, west]
  data:
    refusal: {NO_MOUNTS}
"""


@dataclass(frozen=True)
class Sandbox:
    """A running sandbox: its folder, its environment variables and its processes."""

    folder: Path
    settings: dict[str, str]
    """The environment variables that lead a client, a worker or kubectl here."""
    processes: dict[str, Process]

    def check(self) -> None:
        """Raises if any of the parts has ended."""
        for name, process in self.processes.items():
            process.require_running(name)


@contextmanager
def installation() -> Iterator[Sandbox]:
    """Yields once both contexts take jobs."""
    for program in programs.SERVERS:
        programs.find(program)  # before any thread starts, so that Ctrl-C stops a download
    with private_folder() as folder, ExitStack() as running:
        redis = running.enter_context(RedisServer(folder / "redis"))
        planes = [ControlPlane(name, folder / name) for name in _NODES]
        with ThreadPoolExecutor() as threads:
            agents = list(threads.map(lambda plane: _start_cluster(plane, running), planes))

        config = write_private(folder / "workers.yaml", _WORKER_CONFIG)
        settings = {
            "BROKER_REDIS_URL": redis.url,
            "BROKER_CONFIG": str(config),
            "KUBECONFIG": str(merge_kubeconfigs(planes, folder / "kubeconfig")),
        }
        worker = Process(
            [sys.executable, "-P", "-m", "broker", "worker"],
            env=os.environ | settings,
            log=folder / "worker.log",
        )
        running.callback(worker.kill)  # all its state is about to go
        with broker.Client(redis.url) as client:
            worker.wait_until(lambda: _all_ready(client), "The worker")

        parts = {"Redis": redis.process, "The worker": worker}
        for plane, agent in zip(planes, agents, strict=True):
            parts |= {f"The {name} of {plane.name}": p for name, p in plane.processes.items()}
            parts[f"The node agent of {plane.name}"] = agent.process
        yield Sandbox(folder, settings, {name: p for name, p in parts.items() if p})


def _start_cluster(plane: ControlPlane, running: ExitStack) -> NodeAgent:
    running.enter_context(plane)
    for node in _NODES[plane.name]:
        plane.rest.create("/api/v1/nodes", node)
    return running.enter_context(NodeAgent(plane))


def _all_ready(client: broker.Client) -> bool:
    return {context.name for context in client.contexts() if context.ready} >= _NODES.keys()
