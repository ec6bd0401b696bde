"""The pods of one attempt, as the watches have shown them so far."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from broker.model.reasons import Reason
from workers.attempts.deps import AttemptDeps
from workers.outcomes.attempt_outcome import of_rank
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import LOST, PodView
from workers.outcomes.timeouts import NodeState, PodTimeouts
from workers.secrets.value_cache import LogSource
from workers.time_slices import take_turn
from workers.wakeups import Wakeup

# A pod can come and go while a watch is down. One that it has not shown by now is asked for.
_UNSEEN_SECONDS = 10.0
# Each look at a gang goes over all its ranks. With a pause that grows as they do, the looks take
# the same small share of the worker's time, however large the gang is and however much happens.
_PAUSE_SECONDS_PER_RANK = 0.0005


class AttemptPods:
    """Holds the latest view of each pod, and lets the attempt wait for the next change."""

    def __init__(
        self, deps: AttemptDeps, names: Sequence[str], source: LogSource, *, pinned: bool
    ) -> None:
        self.names = names
        self.wakeup = Wakeup()
        self.timeouts = PodTimeouts(deps.config.settings, pinned=pinned)
        self._deps = deps
        self._source = source
        self._views: dict[str, PodView] = {}
        self._placed: set[str] = set()
        self._gated: set[str] = set()
        self._observers: dict[str, set[Wakeup]] = {}
        for name in names:
            if pod := deps.cache.pods.get(name):
                self.on_pod(pod)

    def __iter__(self) -> Iterator[PodView]:
        """Those that exist or have existed, in the order of their ranks."""
        return (self._views[name] for name in self.names if name in self._views)

    def of_rank(self, rank: int) -> PodView | None:
        return self._views.get(self.names[rank])

    @property
    def complete(self) -> bool:
        """Whether every rank has a pod."""
        return len(self._views) == len(self.names)

    @property
    def pending(self) -> bool:
        """Whether a pod still needs a node."""
        return len(self._placed) < len(self.names)

    @property
    def gated(self) -> bool:
        return bool(self._gated)

    def add(self, pod: PodView) -> None:
        """Takes a call's answer, unless the watch has already shown something newer."""
        if pod.name not in self._views:
            self._put(pod)

    def on_pod(self, pod: PodView) -> None:
        self._put(pod := pod.after(self._views.get(pod.name)))
        if pod.deleting and not pod.gone:
            self._deps.log_saver.start_following(self._source, pod)
        elif pod.started and not (pod.stopped or pod.rank):
            self._deps.log_saver.keep_start(self._source, pod)
        for wakeup in (self.wakeup, *self._observers.get(pod.name, ())):
            wakeup.notify()

    def notify_all(self) -> None:
        for wakeup in chain([self.wakeup], *self._observers.values()):
            wakeup.notify()

    @contextmanager
    def observed(self, rank: int) -> Iterator[Wakeup]:
        """For another task. It is woken when the rank's pod changes, and at the attempt's end."""
        observers = self._observers.setdefault(self.names[rank], set())
        observers.add(wakeup := Wakeup())
        try:
            yield wakeup
        finally:
            observers.remove(wakeup)

    def node_state(self, pod: PodView) -> NodeState:
        return self._deps.cache.node_state(pod.node) if pod.node else "ready"

    def reachable(self, rank: int) -> PodView | None:
        pod = self.of_rank(rank)
        return pod if pod and self._deps.cache.is_reachable(pod) else None

    def may_be_running(self, pod: PodView) -> bool:
        return not (pod.stopped or self._is_lost(pod))

    def loss(self) -> Outcome | None:
        """The outcome if a pod is taken for stopped, although its node has not said so."""
        if not (lost := next(filter(self._is_lost, self), None)):
            return None
        outcome, state = LOST, self.node_state(lost)
        if state != "ready":
            what = "left the cluster" if state == "gone" else "stopped answering"
            outcome = Outcome("interrupted", Reason.NODE_LOST, f"node {lost.node} has {what}")
        return of_rank(outcome, lost, list(self))

    def deadlines(self) -> list[tuple[float, Outcome]]:
        """When each pod's time in its present stage is up, and the outcome then."""
        pods, now, pending = list(self), self._deps.clock.monotonic(), self.pending
        return [
            (limit[0], of_rank(limit[1], pod, pods))
            for pod in pods
            if (limit := self.timeouts.deadline(pod, now, peers_pending=pending))
        ]

    async def wait(self, deadline: float = math.inf) -> None:
        """Returns at any change, or at the deadline. A gang's changes come in batches."""
        shown, now = self._deps.cache.pods, self._deps.clock.monotonic()
        unseen = [pod for pod in self if pod.name not in shown and not pod.gone]
        losses = (self.timeouts.lost_at(pod, self.node_state(pod), now) for pod in self)
        seconds = min([deadline, *(each for each in losses if each > now)]) - now
        seconds = min(seconds, _UNSEEN_SECONDS if unseen else math.inf)
        if pause := (len(self.names) - 1) * _PAUSE_SECONDS_PER_RANK:
            await asyncio.sleep(pause)
        if not await self.wakeup.wait(None if seconds == math.inf else seconds - pause):
            for pod in unseen:
                found = await self._deps.calls.look_up(pod.name)
                if pod.name not in shown:
                    self.on_pod(found or pod.vanished())
        await self.take_turn()

    async def take_turn(self) -> None:
        """Before work that is done for each rank. One pod's is too little to wait for."""
        if len(self.names) > 1:
            await take_turn(self._source.owner)

    def _put(self, pod: PodView) -> None:
        self._views[pod.name] = pod
        (self._placed.add if pod.node else self._placed.discard)(pod.name)
        (self._gated.add if pod.stage == "gated" else self._gated.discard)(pod.name)

    def _is_lost(self, pod: PodView) -> bool:
        now = self._deps.clock.monotonic()
        return self.timeouts.lost_at(pod, self.node_state(pod), now) <= now
