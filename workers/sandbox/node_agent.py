"""Starts the node agent of a control plane, in a process of its own.

with private_folder() as folder, ControlPlane("east", folder) as plane, NodeAgent(plane):
    plane.rest.create("/api/v1/nodes", node_manifest("gpu-1", "NVIDIA-L4", 4))
"""

import os
import sys
from typing import Self

from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import make_private
from workers.sandbox.processes import Process


class NodeAgent:
    """The process that runs the pods of each node with `AGENT_ANNOTATION`. They end with it."""

    def __init__(self, plane: ControlPlane) -> None:
        self.process: Process | None = None
        self._plane = plane
        self._folder = make_private(plane.folder / "agent")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if self.process and self.process.running:
            return
        ready = self._folder / "ready"
        ready.unlink(missing_ok=True)
        plane = self._plane
        port = plane.agent_port.number
        arguments = (plane.kubeconfig, plane.name, self._folder, ready, port, plane.folder)
        self.process = Process(
            [sys.executable, "-P", "-m", "workers.sandbox.agent", *map(str, arguments)],
            env=os.environ,  # whatever lets this Python find its packages
            log=self._plane.folder / "agent.log",
        )
        try:
            self.process.wait_until(ready.exists, f"The node agent of {self._plane.name}")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self.process:
            self.process.kill()
