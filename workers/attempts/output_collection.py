"""Collecting a job's outputs from its pods. Doing it twice does no harm."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from typing import Self

from broker.model.artifacts import PackedOutput, output_name
from broker.model.quantities import format_duration
from workers.artifacts.errors import ArtifactError
from workers.artifacts.store import ArtifactStore
from workers.backoff import Backoff
from workers.config.context import ContextConfig
from workers.fair_slots import FairSlots
from workers.intake.auth import Authenticator
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError, NoAnswer
from workers.kube.pod_streams import PodStreams, RemoteFailure
from workers.manifests import naming
from workers.outcomes.pod_status import PodView
from workers.secrets.value_cache import LogSource

_AT_ONCE = 8
_ANSWER_SECONDS = 5.0
_SILENT_SECONDS = 60.0
_MAX_LIST_BYTES = 4096

# These run in the container that holds the outputs. templates/pack-outputs.sh fills its folder.
_WANT = ": >wanted"
_LIST = "[ ! -e packed ] || cat packed"
_AWAIT_LIST = "until [ -s packed ]; do sleep 0.2 || sleep 1; done; cat packed"
_RELEASE = ": >collected"
_LISTED = re.compile(rb"^(\d{1,2}) ([df]) (\d{1,3})$", re.MULTILINE)
_PAST_FILE_LIMIT = 128 + 25  # SIGXFSZ

_MISSING = "does not exist"

Problems = dict[int, str]
"""By an output's number, what is wrong with it. Empty text says that it is kept."""


class OutputCollector:
    """Streams packed outputs from a pod into the store of artifacts."""

    def __init__(
        self, api: Api, config: ContextConfig, store: ArtifactStore, authenticator: Authenticator
    ) -> None:
        self.timeout = config.artifacts.collect_timeout
        self._api = api
        self._config = config
        self._store = store
        self._authenticator = authenticator
        self._slots = FairSlots(_AT_ONCE)

    async def kept(self, source: LogSource, rank: int) -> set[str]:
        """The paths that an earlier leader has collected from this rank."""
        outputs = (each.output for each in await self._store.of_job(source.job_id))
        return {o.path for o in outputs if o and (o.attempt, o.rank) == (source.attempt, rank)}

    async def _drop_earlier_attempts(self, source: LogSource) -> None:
        for each in await self._store.of_job(source.job_id):
            if each.output and each.output.attempt < source.attempt:
                await self._store.delete(each)

    async def signal(self, pod: PodView, script: str) -> None:
        """A pod that does not get it only ends sooner, or later."""
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self._text(pod, script)

    async def collect(
        self, source: LogSource, pod: PodView, paths: Sequence[str], problems: Problems
    ) -> None:
        """Adds each output to `problems` as it is dealt with, and skips those that are there."""
        listed = await self._text(pod, _LIST if pod.finished_at else _AWAIT_LIST)
        packed = {int(n): (kind == b"d", int(code)) for n, kind, code in _LISTED.findall(listed)}
        if packed and source.attempt > 1:
            await self._drop_earlier_attempts(source)
        for number, path in enumerate(paths):
            if number in problems:
                continue
            if not listed:
                problems[number] = "was not kept: the job was killed before it could pack it"
            elif number not in packed:
                problems[number] = _MISSING
            else:
                is_folder, code = packed[number]
                output = PackedOutput(
                    path=path, is_folder=is_folder, attempt=source.attempt, rank=pod.rank
                )
                problems[number] = await self._keep(source, pod, number, output, code)

    async def _keep(
        self, source: LogSource, pod: PodView, number: int, output: PackedOutput, tar_code: int
    ) -> str:
        if tar_code == _PAST_FILE_LIMIT:
            limit = self._config.artifacts.job_limit
            return f"is too large: artifacts.max_job_bytes is {limit:,}"
        if tar_code > 1:
            return f"was not kept: tar exited with code {tar_code}"
        name = output_name(source.attempt, pod.rank, number)
        readers = self._authenticator.readers(source.owner)
        try:
            async with self._slots, aclosing(self._run(pod, f"cat {number}.tar")) as chunks:
                await self._store.write(source.job_id, source.owner, name, chunks, readers, output)
        except ArtifactError as error:
            return f"was not kept: {error}"
        return "may be incomplete: a file changed or could not be read" if tar_code else ""

    async def _text(self, pod: PodView, script: str) -> bytes:
        text = b""
        async with aclosing(self._run(pod, script, silence=None)) as chunks:
            async for chunk in chunks:
                text = (text + chunk)[:_MAX_LIST_BYTES]
        return text

    async def _run(
        self, pod: PodView, script: str, silence: float | None = _SILENT_SECONDS
    ) -> AsyncGenerator[bytes, None]:
        streams = PodStreams(self._api, self._config.namespace, pod.name)
        words = ["/bin/sh", "-c", f'cd "$BROKER_PACKED" || exit; {script}']
        async with streams.execute(naming.COLLECTION, words) as command:
            output = command.output()
            try:
                while piece := await asyncio.wait_for(anext(output, None), silence):
                    if piece[0] == "stdout":
                        yield piece[1]
            except TimeoutError:
                raise NoAnswer("the pod has stopped sending") from None
        if command.exit_code:
            raise RemoteFailure("its pod ended first")


class OutputCollections:
    """Collects one attempt's outputs from each of its pods, once the pod's `main` has ended."""

    def __init__(
        self,
        collector: OutputCollector,
        source: LogSource,
        paths: Sequence[str],
        reachable: Callable[[int], PodView | None],
    ) -> None:
        """`reachable` gives a rank's pod as it is now, unless its node has stopped answering."""
        self._collector = collector
        self._source = source
        self._paths = paths
        self._reachable = reachable
        self._tasks: dict[int, asyncio.Task[Problems]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def update(self, pods: Iterable[PodView]) -> None:
        for pod in pods if self._paths else ():
            if pod.started and (pod.finished_at or pod.done):
                self._start(pod)

    async def before_deleting(self, pods: Sequence[PodView]) -> None:
        """Those that still run then pack their outputs within their grace period."""
        running = [pod for pod in pods if pod.holds_outputs and pod.started and not pod.stopped]
        await asyncio.gather(*(self._collector.signal(pod, _WANT) for pod in running))
        for pod in running:
            self._start(pod)

    async def finish(self) -> str:
        """What the job's message should say of its outputs."""
        by_rank = await asyncio.gather(*self._tasks.values())
        remarks = []
        for number, path in enumerate(self._paths if by_rank else ()):
            # It is usual for only one rank to write a file.
            problems = {each[number] for each in by_rank}
            if problem := max(problems - {_MISSING}, default=_MISSING):
                remarks.append(f"the output {path[:100]} {problem}")
        return "; ".join(remarks)

    def _start(self, pod: PodView) -> None:
        if pod.rank not in self._tasks:
            self._tasks[pod.rank] = asyncio.create_task(self._collect(pod))

    async def _collect(self, pod: PodView) -> Problems:
        collector = self._collector
        kept = await collector.kept(self._source, pod.rank)
        problems = {number: "" for number, path in enumerate(self._paths) if path in kept}
        try:
            async with asyncio.timeout(collector.timeout):
                cause = await self._keep_trying(pod.rank, problems)
        except TimeoutError:
            cause = f"artifacts.collect_timeout is {format_duration(collector.timeout)}"
        if (latest := self._reachable(pod.rank)) and latest.holds_outputs:
            await collector.signal(latest, _RELEASE)
        return dict.fromkeys(range(len(self._paths)), f"was not kept: {cause}") | problems

    async def _keep_trying(self, rank: int, problems: Problems) -> str:
        """Returns why any outputs are left."""
        backoff = Backoff(0.5)
        while (pod := self._reachable(rank)) and pod.holds_outputs:
            try:
                await self._collector.collect(self._source, pod, self._paths, problems)
                return ""
            except KubeError as error:
                is_refused = isinstance(error, ApiError) and error.status == 403
                if is_refused or isinstance(error, RemoteFailure):
                    return str(error)
            await backoff.sleep()
        return "its pod or its node was gone"
