"""Saving each pod's log before the pod is removed.

The log of a pod that ends by itself is read afterwards. That of a pod which is being deleted is
followed while the pod stops.
"""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing, suppress

from broker.model.logs import Tail
from broker.store.job_record import JobRecord
from workers.cluster.cache import ClusterCache
from workers.fair_slots import FairSlots
from workers.intake.auth import Authenticator
from workers.kube.errors import KubeError
from workers.ledger.logs import LogLedger
from workers.logs.lines import MAX_TAIL_LINES, TailKeeper
from workers.logs.reading import PodLogs
from workers.outcomes.missing_programs import programs_in
from workers.outcomes.pod_status import PodView
from workers.secrets.records import SecretRecords
from workers.secrets.value_cache import LogSource, SecretValueCache

_READS_AT_ONCE = 16
_READ_SECONDS = 5.0
# Logs are opened a few at a time, and a pod that is to be stopped cannot wait for long.
_MAX_OPENING_SECONDS = 10.0


class _Recording:
    def __init__(self, logs: PodLogs, source: LogSource, pod: PodView, *, follow: bool) -> None:
        self.opened = asyncio.Event()
        self.keeper = TailKeeper(source.ranks)
        self.task = asyncio.create_task(self._record(logs, source, pod, follow))

    async def _record(self, logs: PodLogs, source: LogSource, pod: PodView, follow: bool) -> str:
        """Returns what went wrong, if anything."""
        # One more than is kept, to learn whether there were more.
        tail, opened = MAX_TAIL_LINES + 1, self.opened.set
        try:
            async with aclosing(
                logs.read(source, pod, final=True, follow=follow, tail=tail, opened=opened)
            ) as pages:
                async for lines in pages:
                    self.keeper.add(lines)
        except KubeError as error:
            return str(error)
        finally:
            self.opened.set()
        return ""

    async def finish(self) -> Tail:
        try:
            problem = await asyncio.wait_for(self.task, _READ_SECONDS)
        except TimeoutError:
            problem = "its node did not send it in time"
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
    ) -> None:
        self._logs = logs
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

    def start_following(self, source: LogSource, pod: PodView) -> None:
        """Begins to read the log now, because a kubelet drops it once a deleted pod has stopped."""
        if pod.log_container and pod.uid not in self._recordings and self._reachable(pod):
            self._recordings[pod.uid] = _Recording(self._logs, source, pod, follow=True)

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
                    tail = await _Recording(self._logs, source, pod, follow=False).finish()
                mask = await self._secret_values.mask(source)
                named = programs_in([text for _, text in tail.lines])
                return [each for each in named if not mask.is_part(each.encode())]
        return []

    async def save(self, source: LogSource, pod: PodView) -> None:
        if not pod.log_container:
            return
        tail = Tail(problem="The log was not saved: its pod or its node was gone.")
        if recording := self._recordings.pop(pod.uid, None):
            tail = await recording.finish()
        if tail.problem and not pod.gone and self._reachable(pod):
            async with self._slots:
                again = await _Recording(self._logs, source, pod, follow=False).finish()
            tail = tail if again.problem and tail.lines else again
        stored = tail.stored(*self._authenticator.readers(source.owner))
        await self._ledger.save(source.job_id, source.attempt, pod.rank, stored)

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

    async def _source_of(self, job: JobRecord, pod: PodView) -> LogSource | None:
        for record in job.attempts:
            if record.attempt == pod.attempt and pod.rank in record.logged:
                secrets, lacking = await self._secrets.secrets_for(job.spec_id)
                ranks = len(record.devices)
                return LogSource(
                    job.id, pod.attempt, job.owner, ranks, record.placed_at, secrets, lacking
                )
        return None
