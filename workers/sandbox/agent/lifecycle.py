"""One pod's lifecycle on its node: set up, run, report, and clean up after its deletion."""

import asyncio
import contextlib
import math
import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from broker.types import Json
from workers.manifests import naming
from workers.sandbox.agent import containers, environment, statuses
from workers.sandbox.agent.environment import ConfigError
from workers.sandbox.agent.files import NO_MOUNTS, MountError, PodFiles, needs_real_mounts
from workers.sandbox.agent.logs import ContainerLog
from workers.sandbox.agent.pod_client import PodClient
from workers.sandbox.processes import StartError

_CONFIG_RETRY_SECONDS = 0.5
_MIN_GRACE_SECONDS = 1  # a kubelet, too, gives a moment even to a pod deleted with none


class _Stopped(Exception):
    """The pod had to stop before a container had started."""


class PodLifecycle:
    """Runs one pod's containers and reports their status, as a kubelet does."""

    def __init__(self, pod: Json, client: PodClient, root: Path) -> None:
        self._pod = pod
        self._client = client
        # A simulated pod never touches the disk.
        self._files = None if containers.is_simulated(pod) else PodFiles(root, pod)
        self.started: dict[str, containers.Container] = {}
        self._ended = pod["status"].get("phase") in ("Succeeded", "Failed")
        self._sidecars: dict[str, containers.Container] = {}
        self._changed = asyncio.Event()
        self._gone = False
        self._powered = asyncio.Event()
        self._powered.set()
        self._rebooted: set[containers.Container] = set()
        self._admitted = time.monotonic()
        self._start_time = pod["status"].get("startTime") or statuses.timestamp()

    def update(self, pod: Json) -> None:
        before, self._pod = self._pod["metadata"], pod
        differs = any(before.get(k) != pod["metadata"].get(k) for k in ("annotations", "labels"))
        if differs and self._files and self.started and not self._ended:
            with contextlib.suppress(OSError):  # the job can do anything to its own folder
                self._files.write_downward(pod)
        self._changed.set()

    def forget(self) -> None:
        """The pod object no longer exists."""
        self._gone = True
        self._changed.set()
        self.power_on()

    def power_off(self) -> None:
        """Its node reboots. Nothing is started or reported until `power_on`."""
        self._powered.clear()
        for container in self.started.values():
            if not container.exit_code.done():
                self._rebooted.add(container)
                container.send_signal(signal.SIGKILL)

    def power_on(self) -> None:
        self._powered.set()

    def is_init(self, container: str) -> bool:
        return any(
            each["name"] == container for each in self._pod["spec"].get("initContainers", ())
        )

    def yet_to_start(self, container: str) -> bool:
        return not self._ended and container not in self.started

    def output(self, container: str) -> ContainerLog | None:
        files = self._files
        return files.output(container) if files and files.has_output(container) else None

    async def until_ended(self, container: str) -> None:
        if container in self.started:
            await asyncio.wait([self.started[container].exit_code])

    async def run(self) -> None:
        if not self._ended:
            status = await self._run_containers()
            self._ended = True
            overdue = time.monotonic() >= self._deadline
            await self._report(statuses.past_deadline(status) if overdue else status)
        while not self._deleted:
            await self._next_change()
        if not self._gone and self._pod["metadata"].get("deletionGracePeriodSeconds"):
            await self._client.delete()
        if self._files:
            await asyncio.to_thread(self._files.remove)
            while not self._gone:
                await self._next_change()
            await asyncio.to_thread(self._files.remove_logs)

    async def _run_containers(self) -> Json:
        """Returns the pod's last status."""
        await self._powered.wait()
        # An earlier agent may have started it, whether or not that was reported.
        if self._must_stop or self._pod["status"].get("phase") == "Running":
            return statuses.container_lost(self._pod)
        if needs_real_mounts(self._pod):
            return statuses.start_failed(self._pod, NO_MOUNTS)
        try:
            if self._files is None:
                await self._await_peers()
                name = environment.main_container(self._pod)["name"]
                self.started[name] = containers.simulate(self._pod)
                return await self._run_main(self.started[name])
            if not self._files.has_run:
                return await self._run_processes(self._files)
        except (StartError, OSError) as error:
            return statuses.start_failed(self._pod, str(error))
        except _Stopped:
            pass
        return statuses.container_lost(self._pod)

    async def _await_peers(self) -> None:
        """What a rank's init container does, for a simulated pod."""
        if not self.is_init(naming.PEERS):
            return
        await self._report(statuses.initializing(self._pod, {}, naming.PEERS))
        while not (self._must_stop or self._knows_peers):
            await self._next_change(self._deadline - time.monotonic())
        await self._powered.wait()
        if self._must_stop:
            raise _Stopped
        await self._report(statuses.initializing(self._pod, {naming.PEERS: 0}))

    async def _run_processes(self, files: PodFiles) -> Json:
        exit_codes: dict[str, int] = {}
        for each in environment.other_containers(self._pod, "initContainers"):
            container = await self._start(each, files)
            await self._report(statuses.initializing(self._pod, exit_codes, each["name"]))
            exit_codes[each["name"]] = await self._supervise(container)
            if exit_codes[each["name"]]:
                return statuses.initializing(self._pod, exit_codes)
            await self._report(statuses.initializing(self._pod, exit_codes))
        try:
            for each in environment.beside_main(self._pod):
                self._sidecars[each["name"]] = sidecar = await self._start(each, files)
                sidecar.exit_code.add_done_callback(lambda _: self._changed.set())
            main = await self._start(environment.main_container(self._pod), files)
            return await self._run_main(main)
        finally:
            for sidecar in self._sidecars.values():
                sidecar.send_signal(signal.SIGKILL)

    async def _run_main(self, main: containers.Container) -> Json:
        started = statuses.timestamp()
        reported = None

        async def report_changes() -> None:
            nonlocal reported
            if reported != self._ended_sidecars():
                reported = self._ended_sidecars()
                running = statuses.running(self._pod, started)
                await self._report(self._with_sidecars(running))

        await report_changes()
        exit_code = await self._supervise(main, report_changes)
        message = self._files.termination_message(exit_code) if self._files else ""
        ended = statuses.ended(self._pod, started, exit_code, message)
        if holder := self._holder_of_outputs():
            await self._report(self._with_sidecars(ended))
            await self._supervise(holder)
        return self._with_sidecars(ended)

    def _holder_of_outputs(self) -> containers.Container | None:
        """The only sidecar that is left to run after `main`."""
        holder = self._sidecars.get(naming.COLLECTION)
        return holder if holder and not holder.exit_code.done() else None

    def _with_sidecars(self, status: Json) -> Json:
        for name, exit_code in self._ended_sidecars().items():
            kind = "initContainerStatuses" if self.is_init(name) else "containerStatuses"
            status = statuses.with_others(status, kind, {name: exit_code})
        holds = self._holder_of_outputs()
        return statuses.with_running(status, naming.COLLECTION) if holds else status

    def _ended_sidecars(self) -> dict[str, int]:
        sidecars = self._sidecars.items()
        return {name: self._exit_code(each) for name, each in sidecars if each.exit_code.done()}

    def _exit_code(self, container: containers.Container) -> int:
        return statuses.REBOOTED if container in self._rebooted else container.exit_code.result()

    async def _start(self, container: Json, files: PodFiles) -> containers.Container:
        reported = None
        while not self._must_stop:
            secrets = await self._client.secrets(environment.secret_names(self._pod, container))
            try:
                files.create(self._pod, container, secrets)
                host_path = partial(files.host_path, container)
                variables = environment.variables(self._pod, container, secrets, host_path)
            except ConfigError as error:
                if str(error) != reported:
                    reported = str(error)
                    await self._report_waiting(error)
                await self._next_change(_CONFIG_RETRY_SECONDS)
            else:
                await self._powered.wait()
                if not self._must_stop:
                    process = await containers.start_process(self._pod, container, variables, files)
                    self.started[container["name"]] = process
                    return process
        raise _Stopped

    async def _supervise(
        self,
        container: containers.Container,
        meanwhile: Callable[[], Awaitable[None]] | None = None,
    ) -> int:
        container.exit_code.add_done_callback(lambda _: self._changed.set())
        while not container.exit_code.done() and not self._must_stop:
            await self._next_change(self._deadline - time.monotonic())
            if meanwhile:
                await meanwhile()
        if not container.exit_code.done():
            container.send_signal(signal.SIGTERM)
            asked = time.monotonic()
            # Read anew each time: a second deletion can shorten the grace period.
            while not container.exit_code.done() and time.monotonic() < asked + self._grace:
                await self._next_change(asked + self._grace - time.monotonic())
            container.send_signal(signal.SIGKILL)
        await container.exit_code
        await self._powered.wait()
        return self._exit_code(container)

    async def _report_waiting(self, error: ConfigError) -> None:
        if isinstance(error, MountError):
            await self._report(statuses.waiting(self._pod, "ContainerCreating"))
            await self._client.warn("FailedMount", str(error))
        else:
            reason = "CreateContainerConfigError"
            await self._report(statuses.waiting(self._pod, reason, str(error)))

    async def _report(self, status: Json) -> None:
        await self._powered.wait()
        if not self._gone:
            await self._client.report(status | {"startTime": self._start_time})

    async def _next_change(self, timeout: float = math.inf) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if timeout == math.inf else timeout):
                await self._changed.wait()
        self._changed.clear()

    @property
    def _knows_peers(self) -> bool:
        return naming.PEER_LINES in self._pod["metadata"].get("annotations", ())

    @property
    def _deleted(self) -> bool:
        return self._gone or "deletionTimestamp" in self._pod["metadata"]

    @property
    def _must_stop(self) -> bool:
        return self._deleted or time.monotonic() >= self._deadline

    @property
    def _deadline(self) -> float:
        return self._admitted + float(self._pod["spec"].get("activeDeadlineSeconds", math.inf))

    @property
    def _grace(self) -> float:
        if self._gone:
            return 0
        usual = self._pod["spec"].get("terminationGracePeriodSeconds", 30)
        seconds = self._pod["metadata"].get("deletionGracePeriodSeconds", usual)
        return float(max(seconds, _MIN_GRACE_SECONDS))
