"""What stands in for a container: a local process, or only a timer."""

import asyncio
import math
from typing import Protocol

from workers.sandbox.agent.environment import Manifest, command_line, main_container
from workers.sandbox.agent.files import PodFiles
from workers.sandbox.processes import Process, StartError, plain_environment

SECONDS = "BROKER_SANDBOX_SECONDS"
EXIT_CODE = "BROKER_SANDBOX_EXIT_CODE"


class Container(Protocol):
    @property
    def exit_code(self) -> asyncio.Future[int]: ...

    def send_signal(self, number: int) -> None: ...


class LocalProcess:
    def __init__(self, process: Process) -> None:
        self.exit_code = asyncio.create_task(process.wait_async())
        self._process = process

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)


class Simulation:
    def __init__(self, seconds: float, exit_code: int) -> None:
        loop = asyncio.get_running_loop()
        self.exit_code: asyncio.Future[int] = loop.create_future()
        self._timer = loop.call_later(seconds, self.exit_code.set_result, exit_code)

    def send_signal(self, number: int) -> None:
        if not self.exit_code.done():
            self._timer.cancel()
            self.exit_code.set_result(128 + number)


def simulate(pod: Manifest) -> Simulation | None:
    """A timer, if the pod asks for one instead of a process."""
    literals = {each["name"]: each.get("value", "") for each in main_container(pod).get("env", ())}
    if SECONDS not in literals:
        return None
    try:
        seconds, exit_code = float(literals[SECONDS]), int(literals.get(EXIT_CODE, 0))
    except ValueError:
        seconds, exit_code = -1, -1
    if not (0 <= seconds < math.inf and 0 <= exit_code <= 255):
        raise StartError(f"{SECONDS} takes a number of seconds, and {EXIT_CODE} 0 to 255")
    return Simulation(seconds, exit_code)


async def start_process(
    pod: Manifest, container: Manifest, variables: dict[str, str], files: PodFiles
) -> LocalProcess:
    argv = command_line(container, variables)
    if not argv:
        raise StartError("The pod has no command, and the sandbox ignores images")
    env = {
        **plain_environment(),
        "HOME": str(files.home),
        "TMPDIR": str(files.temporary),
        "HOSTNAME": pod["spec"].get("hostname", pod["metadata"]["name"]),
        **variables,
    }
    process = await asyncio.to_thread(Process, argv, env=env, cwd=files.home, log=files.log)
    return LocalProcess(process)
