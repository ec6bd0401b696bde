"""Saving each pod's log before the pod is removed.

The log of a pod that ends by itself is read afterwards. That of a pod which is being deleted is
followed while the pod stops.
"""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from itertools import takewhile

from broker.model.artifacts import log_name
from broker.model.logs import Line, Tail
from broker.store.job_record import JobRecord
from workers.artifacts.errors import ArtifactError
from workers.artifacts.store import ArtifactStore
from workers.cluster.cache import ClusterCache
from workers.fair_slots import FairSlots
from workers.intake.auth import Authenticator
from workers.kube.errors import KubeError
from workers.ledger.logs import LogLedger
from workers.logs.lines import MAX_TAIL_LINES
from workers.logs.reading import PodLogs
from workers.logs.starts import LogStart
from workers.logs.whole import LogKeeper
from workers.outcomes.missing_programs import programs_in
from workers.outcomes.pod_status import PodView
from workers.secrets.records import SecretRecords
from workers.secrets.value_cache import LogSource, SecretValueCache

_READS_AT_ONCE = 16
_SILENT_SECONDS, _MAX_WAITS = 5.0, 12
# Logs are opened a few at a time, and a pod that is to be stopped cannot wait for long.
_MAX_OPENING_SECONDS = 10.0


class _Recording:
    """One read of a log. With `start`, it reads all that the kubelet has, and else only a tail."""

    def __init__(
        self,
        logs: PodLogs,
        source: LogSource,
        pod: PodView,
        room: int,
        *,
        start: Sequence[Line] | None = None,
        follow: bool = False,
    ) -> None:
        self.opened = asyncio.Event()
        self.keeper = LogKeeper(source.ranks, room)
        self._start = start
        self._pages_read = 0
        # One more than is kept, to learn whether there were more.
        tail = MAX_TAIL_LINES + 1 if start is None else None
        pages = logs.read(source, pod, final=True, follow=follow, tail=tail, opened=self.opened.set)
        self.task = asyncio.create_task(self._record(pages))

    async def _record(self, pages: AsyncGenerator[list[Line], None]) -> str:
        """Returns what went wrong, if anything."""
        try:
            async with aclosing(pages):
                async for lines in pages:
                    self._add_start(before=lines[0][0])
                    self.keeper.add(lines)
                    self._pages_read += 1
            self._add_start(before=math.inf)
        except KubeError as error:
            return str(error)
        finally:
            self.opened.set()
        return ""

    def _add_start(self, before: float) -> None:
        """Those of its lines that the kubelet has rotated away."""
        start, self._start = self._start or (), None
        rotated = list(takewhile(lambda line: line[0] < before, start))
        self.keeper.add(rotated)
        if rotated and len(rotated) == len(start):
            self.keeper.skip()

    async def finish(self) -> Tail:
        for _ in range(_MAX_WAITS):
            pages_read = self._pages_read
            await asyncio.wait([self.task], timeout=_SILENT_SECONDS)
            if self.task.done() or self._pages_read == pages_read:
                break
        problem = self.task.result() if self.task.done() else "its node did not send it in time"
        self.task.cancel()
        return self.keeper.tail(problem and f"The end of the log was not saved: {problem}")


class LogSaver:
    """Reads, masks and stores the logs of pods that have ended or are about to be deleted."""

    def __init__(
        self,
        logs: PodLogs,
        secret_values: SecretValueCache,
        ledger: LogLedger,
        secrets: SecretRecords,
        authenticator: Authenticator,
        cache: ClusterCache,
        artifacts: ArtifactStore,
        room: int,
    ) -> None:
        """`room` is for the whole logs of one attempt."""
        self._logs = logs
        self._recording = partial(_Recording, logs, room=room)
        self._artifacts = artifacts
        self._starts: dict[str, LogStart] = {}
        self._secret_values = secret_values
        self._ledger = ledger
        self._secrets = secrets
        self._authenticator = authenticator
        self._reachable = cache.is_reachable
        self._slots = FairSlots(_READS_AT_ONCE)
        self._recordings: dict[str, _Recording] = {}

    def register(self, source: LogSource) -> None:
        self._secret_values.register(source)

    def unregister(self, source: LogSource) -> None:
        self._secret_values.unregister(source)

    def keep_start(self, source: LogSource, pod: PodView) -> None:
        if pod.uid not in self._starts and pod.uid not in self._recordings:
            self._starts[pod.uid] = LogStart(self._logs, source, pod)

    def start_following(self, source: LogSource, pod: PodView) -> None:
        """Begins to read the log now, because a kubelet drops it once a deleted pod has stopped."""
        if pod.log_container and pod.uid not in self._recordings and self._reachable(pod):
            start = self._start_of(pod)
            self._recordings[pod.uid] = self._recording(source, pod, start=start, follow=True)

    async def before_deleting(self, source: LogSource, pods: Iterable[PodView]) -> None:
        opening = []
        for pod in pods:
            self.start_following(source, pod)
            opening += [self._recordings[pod.uid].opened] if pod.uid in self._recordings else []
        with suppress(TimeoutError):
            async with asyncio.timeout(_MAX_OPENING_SECONDS):
                for opened in opening:
                    await opened.wait()

    async def missing_programs(self, source: LogSource, pod: PodView) -> list[str]:
        """Those that its log says were not found. A shell may have taken a secret for one."""
        if pod.log_container and self._reachable(pod):
            with suppress(KubeError):
                async with self._slots:
                    tail = await self._recording(source, pod).finish()
                mask = await self._secret_values.mask(source)
                named = programs_in([text for _, text in tail.lines])
                return [each for each in named if not mask.is_part(each.encode())]
        return []

    async def save(self, source: LogSource, pod: PodView) -> None:
        """The tail goes last, since readers wait for it."""
        start, recording = self._start_of(pod), self._recordings.pop(pod.uid, None)
        if not pod.log_container:
            return
        tail = Tail(problem="The log was not saved: its pod or its node was gone.")
        if recording:
            tail = await recording.finish()
        # A node that is too slow for the whole log may still send its tail.
        for wanted in (start, None):
            if tail.problem and not pod.gone and self._reachable(pod):
                async with self._slots:
                    again = self._recording(source, pod, start=wanted)
                    found = await again.finish()
                if not (found.problem and tail.lines):
                    tail, recording = found, None if wanted is None else again
                if not found.lines:
                    break
        readers = self._authenticator.readers(source.owner)
        if recording and tail.cut:
            name, pages = log_name(source.attempt, pod.rank), recording.keeper.pages()
            with suppress(ArtifactError):
                await self._artifacts.write(source.job_id, source.owner, name, pages, readers)
        await self._ledger.save(source.job_id, source.attempt, pod.rank, tail.stored(*readers))

    async def save_left_over(self, pod: PodView) -> None:
        """Of an attempt that ended under an earlier lease."""
        job = await self._ledger.unsaved(pod.job_id, pod.attempt, pod.rank)
        if job and (source := await self._source_of(job, pod)):
            self.register(source)
            await self.save(source, pod)
            self.unregister(source)

    def close(self) -> None:
        for recording in self._recordings.values():
            recording.task.cancel()
        for start in self._starts.values():
            start.finish()

    def _start_of(self, pod: PodView) -> list[Line]:
        return start.finish() if (start := self._starts.pop(pod.uid, None)) else []

    async def _source_of(self, job: JobRecord, pod: PodView) -> LogSource | None:
        for record in job.attempts:
            if record.attempt == pod.attempt and pod.rank in record.logged:
                secrets, lacking = await self._secrets.secrets_for(job.spec_id)
                ranks = len(record.devices)
                return LogSource(
                    job.id, pod.attempt, job.owner, ranks, record.placed_at, secrets, lacking
                )
        return None
