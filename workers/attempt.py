"""One attempt's life: create its pods, follow them, stop what is left, and record the outcome."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import structlog

from broker.store.holdings import Holding
from broker.store.jobs import StoredJob
from workers.backoff import Backoff
from workers.cluster.picture import Picture
from workers.cluster.pod_calls import PodCalls
from workers.kube.api import Json
from workers.kube.errors import KubeError
from workers.ledger.attempts import AttemptLedger, Placement
from workers.pods.manifest import final_pod, placeholder_pod
from workers.pods.naming import pod_name
from workers.pods.order import PodOrder, Site
from workers.pods.outcome import Outcome, settlement_of
from workers.pods.patience import limit_of
from workers.pods.status import LOST, PodView
from workers.signals import Bell

_MOST_PROGRESS_EVENTS = 20
# A pod can come and go while a watch is down. One that it has not shown by now is asked for.
_UNSEEN_SECONDS = 10.0
_CANCELLED = Outcome("cancelled", "Cancelled", "cancelled")

_log = structlog.get_logger()


@dataclass(frozen=True)
class Workbench:
    """What all of a context's attempts work with."""

    site: Site
    picture: Picture
    calls: PodCalls
    ledger: AttemptLedger
    nvidia_runtime: bool


class Attempt:
    """`inherited` says that it was claimed under another lease."""

    def __init__(
        self, bench: Workbench, job: StoredJob, secrets: Sequence[Holding], *, inherited: bool
    ) -> None:
        self.job_id = job.id
        self.owner: str = job.about["owner"]
        self.line: str = job.plan["line"]
        self.number = int(job.fields["attempt"])
        self.placement = Placement.of(job)
        self.names = [
            pod_name(bench.site.install, job.id, job.about["name"], self.number, rank)
            for rank in range(len(self.placement.devices))
        ]
        self.pods = {n: bench.picture.pods[n] for n in self.names if n in bench.picture.pods}
        self.bell = Bell()
        self._bench = bench
        self._job = job
        self._secrets = secrets
        self._running = job.state == "running"
        self._cancelled = "cancel" in job.fields
        self._in_doubt = inherited and not self._running
        self._stages: dict[str, tuple[str, float]] = {}
        self._told: set[tuple[str, str]] = set()

    @property
    def pending(self) -> bool:
        """Whether a pod still needs a node."""
        return not all(name in self.pods and self.pods[name].node for name in self.names)

    def see(self, pod: PodView) -> None:
        self.pods[pod.name] = pod.after(self.pods.get(pod.name))
        self.bell.ring()

    def cancel(self) -> None:
        self._cancelled = True
        self.bell.ring()

    async def run(self, created: Callable[[], None]) -> tuple[Outcome, float]:
        """Returns the outcome, and the seconds for which the pods' names must stay taken."""
        outcome = await (self._recover() if self._running else self._create())
        created()
        outcome = await self._stop(outcome or await self._follow())
        settlement = settlement_of(outcome, int(self._job.fields.get("interruptions", 0)))
        fence = await self._bench.ledger.settle(self.job_id, self.number, outcome, settlement)
        _log.info(
            "attempt ended",
            job=self.job_id,
            attempt=self.number,
            outcome=outcome.kind,
            reason=outcome.reason,
        )
        return outcome, fence

    async def _recover(self) -> Outcome | None:
        """The pods have run, so one that is missing is never made again."""
        for name in self.names:
            if name not in self.pods and (pod := await self._bench.calls.look_up(name)):
                self.pods.setdefault(name, pod)
        return None if len(self.pods) == len(self.names) else LOST

    async def _create(self) -> Outcome | None:
        bench = self._bench
        if self._in_doubt:
            await bench.ledger.fence(self.job_id, self.number)
        spec = await bench.ledger.spec(self._job)
        option = spec.resources.options()[self.placement.option]
        outcome = None
        for rank, name in enumerate(self.names):
            order = PodOrder(
                bench.site, self.owner, spec, option, self._secrets, self.job_id, self.number, rank
            )
            outcome = await self._create_one(name, order, abandoned=outcome is not None) or outcome
        return outcome

    async def _create_one(self, name: str, order: PodOrder, *, abandoned: bool) -> Outcome | None:
        backoff = Backoff()
        while name not in self.pods:
            unwanted = abandoned or self._cancelled
            if unwanted and not self._in_doubt:
                return None if abandoned else _CANCELLED
            try:
                answer = await self._bench.calls.create(self._manifest(order, unwanted))
            except KubeError as error:
                if not self._in_doubt:
                    self._in_doubt = True
                    await self._bench.ledger.fence(self.job_id, self.number)
                await self._tell("CreateFailed", f"cannot create the pod yet: {error}")
                await backoff.sleep()
                continue
            if isinstance(answer, Outcome):
                # An earlier try may have got through, and be the very pod that fills the quota.
                found = await self._bench.calls.look_up(name) if self._in_doubt else None
                if found is None:
                    return None if abandoned else answer
                answer = found
            self.pods.setdefault(name, answer)
        return None

    def _manifest(self, order: PodOrder, unwanted: bool) -> Json:
        if unwanted:
            return placeholder_pod(order)
        node = self.placement.nodes[order.rank] if self.placement.nodes else None
        device = self.placement.devices[order.rank]
        return final_pod(order, device, node, nvidia_runtime=self._bench.nvidia_runtime)

    async def _follow(self) -> Outcome:
        while True:
            await self._report()
            if outcome := self._verdict():
                return outcome
            await self._wait(min((due for due, _ in self._deadlines()), default=None))

    async def _report(self) -> None:
        for pod in list(self.pods.values()):
            if pod.reason and not self._running:
                await self._tell(pod.reason, pod.message)
        if not self._running and all(pod.started for pod in self.pods.values()):
            self._running = True
            await self._bench.ledger.run(self.job_id, self.number)

    async def _tell(self, reason: str, message: str) -> None:
        if (reason, message) not in self._told and len(self._told) < _MOST_PROGRESS_EVENTS:
            self._told.add((reason, message))
            await self._bench.ledger.progress(self.job_id, self.number, reason, message)

    def _verdict(self) -> Outcome | None:
        pods = [self.pods[name] for name in self.names]
        for pod in pods:
            if pod.outcome and pod.outcome.kind != "succeeded":
                return pod.outcome
        if all(pod.outcome for pod in pods):
            return pods[0].outcome
        if self._cancelled:
            return _CANCELLED
        if lost := next((pod for pod in pods if self._lost_its_node(pod)), None):
            return Outcome("interrupted", "NodeLost", f"node {lost.node} has left the cluster")
        now = time.monotonic()
        return next((outcome for due, outcome in self._deadlines() if due <= now), None)

    def _deadlines(self) -> list[tuple[float, Outcome]]:
        deadlines = []
        for pod in self.pods.values():
            if self._stages.get(pod.name, ("", 0))[0] != pod.stage:
                self._stages[pod.name] = (pod.stage, time.monotonic())
            limit = limit_of(pod, self._bench.site.settings, pinned=bool(self.placement.nodes))
            if limit and not self._bench.picture.problem:
                deadlines.append((self._stages[pod.name][1] + limit[0], limit[1]))
        return deadlines

    async def _stop(self, outcome: Outcome) -> Outcome:
        """Nothing is recorded, and so nothing runs again, while a pod may still be running."""
        for pod in list(self.pods.values()):
            if not self._stopped(pod) and not pod.deleting:
                await self._bench.calls.delete(pod)
        while not all(map(self._stopped, self.pods.values())):
            await self._wait(None)
        pods = list(self.pods.values())
        if outcome.kind == "withdrawn" and any(pod.started for pod in pods):
            # It started in the moment that it was given up, so this was a run after all.
            await self._report()
            ends = [pod.outcome or LOST for pod in pods]
            outcome = next((end for end in ends if end.kind != "succeeded"), ends[0])
        elif all(pod.started for pod in pods) and len(pods) == len(self.names):
            await self._report()
        return outcome

    def _stopped(self, pod: PodView) -> bool:
        return pod.outcome is not None or self._lost_its_node(pod)

    def _lost_its_node(self, pod: PodView) -> bool:
        return pod.node is not None and not pod.outcome and self._bench.picture.lacks_node(pod.node)

    async def _wait(self, deadline: float | None) -> None:
        shown = self._bench.picture.pods
        unseen = [pod for pod in self.pods.values() if pod.name not in shown and not pod.gone]
        waits = [_UNSEEN_SECONDS] if unseen else []
        waits += [] if deadline is None else [deadline - time.monotonic()]
        if not await self.bell.wait(min(waits, default=None)):
            for pod in unseen:
                found = await self._bench.calls.look_up(pod.name)
                if pod.name not in shown:
                    self.see(found or pod.vanished())
