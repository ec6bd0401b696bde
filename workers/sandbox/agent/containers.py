"""What stands in for a container: a local process, or only a timer."""

import asyncio
import math
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from broker.model.targets import WORKDIR
from broker.types import Json
from workers.manifests import upstream
from workers.sandbox.agent.environment import command_line, main_container
from workers.sandbox.agent.files import PodFiles
from workers.sandbox.agent.logs import ContainerLog
from workers.sandbox.processes import Process, StartError, plain_environment

SECONDS = "BROKER_SANDBOX_SECONDS"
EXIT_CODE = "BROKER_SANDBOX_EXIT_CODE"


class Container(Protocol):
    """A started container: a `LocalProcess` or a `SimulatedContainer`."""

    @property
    def exit_code(self) -> asyncio.Future[int]: ...

    def send_signal(self, number: int) -> None: ...


@dataclass(frozen=True)
class ProcessSetup:
    """The environment, working folder and path mapping of one container's processes."""

    env: dict[str, str]
    folder: Path
    host_path: Callable[[str], str]

    def start(self, argv: Sequence[str], streams: tuple[int, int, int]) -> Process:
        words = [self.host_path(word) for word in argv]
        return Process(words, env=self.env, cwd=self.folder, streams=streams)


class LocalProcess:
    """A container that runs as a process on this machine."""

    def __init__(self, process: Process, setup: ProcessSetup, output: ContainerLog) -> None:
        self.exit_code = asyncio.create_task(self._wait(output))
        self.start_exec = setup.start
        self._process = process

    async def _wait(self, output: ContainerLog) -> int:
        code = await self._process.wait_async()
        output.finish()  # its log is whole before its end is reported
        return code

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)


class SimulatedContainer:
    """A container that runs nothing, and ends when a timer does."""

    def __init__(self, seconds: float, exit_code: int) -> None:
        loop = asyncio.get_running_loop()
        self.exit_code: asyncio.Future[int] = loop.create_future()
        self._timer = loop.call_later(seconds, self.exit_code.set_result, exit_code)

    def send_signal(self, number: int) -> None:
        if not self.exit_code.done():
            self._timer.cancel()
            self.exit_code.set_result(128 + number)


def is_simulated(pod: Json) -> bool:
    """It asks for a timer instead of a process."""
    return any(each["name"] == SECONDS for each in main_container(pod).get("env", ()))


def simulate(pod: Json) -> SimulatedContainer:
    literals = {each["name"]: each.get("value", "") for each in main_container(pod).get("env", ())}
    try:
        seconds, exit_code = float(literals[SECONDS]), int(literals.get(EXIT_CODE, 0))
    except ValueError:
        seconds, exit_code = -1, -1
    if not (0 <= seconds < math.inf and 0 <= exit_code <= 255):
        raise StartError(f"invalid environment: {SECONDS} takes seconds, and {EXIT_CODE} 0 to 255")
    return SimulatedContainer(seconds, exit_code)


async def start_process(
    pod: Json, container: Json, variables: dict[str, str], files: PodFiles
) -> LocalProcess:
    argv = command_line(container, variables)
    if not argv:
        raise StartError("no command specified, and the sandbox ignores images")
    env = {
        **plain_environment(),
        "HOME": str(files.home),
        "TMPDIR": str(files.temporary),
        "HOSTNAME": pod["spec"].get("hostname", pod["metadata"]["name"]),
        **variables,
    }
    host_path = partial(files.host_path, container)
    setup = ProcessSetup(env, files.working_folder(container), host_path)
    output = files.output(container["name"])
    pipe = output.record()
    try:
        os.write(pipe, _mount_warning(container))
        streams = (subprocess.DEVNULL, pipe, pipe)
        process = await asyncio.to_thread(setup.start, argv, streams)
    except StartError as error:
        # In runc's words, by which a worker tells the job's fault from the node's.
        raise StartError(f'exec: "{argv[0]}": {str(error).rpartition(": ")[2]}') from None
    finally:
        os.close(pipe)
    return LocalProcess(process, setup, output)


def _mount_warning(container: Json) -> bytes:
    """Without this line in its log, a script would only fail to find its files."""
    paths = [
        each["mountPath"]
        for each in container.get("volumeMounts", ())
        if each["name"] == "broker-files"
        and "subPath" in each
        and each["mountPath"] != WORKDIR
        and each["subPath"] != upstream.PLACE
    ]
    if not paths:
        return b""
    return (
        f"The sandbox cannot mount files at {paths[0]}, which means this machine's own path here. "
        "In file_mounts, use a relative path or ~.\n"
    ).encode()
