"""How long a pod may stay in each stage before its attempt is given up."""

import math
from typing import Literal

from broker.model.reasons import Reason
from workers.config.context import ContextSettings
from workers.outcomes.bucket_status import COPY_FAILED, COPYING, MOUNT_FAILED
from workers.outcomes.node_faults import PULL_ERRORS, event_failure, start_failure
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import PodEvent

NodeState = Literal["ready", "not ready", "gone"]

# The scheduler's cache can lag ours, and it tries a refused pod again within a second or two.
_PINNED_SECONDS = 5.0
# A kubelet gives even a pod with no grace period two seconds, and then says how it ended.
_FORCED_SECONDS = 8.0
# The watch on pods can show a pod on a new node long before a hung watch on nodes is replaced.
_NEW_NODE_SECONDS = 60.0


class PodTimeouts:
    """The timeouts of one attempt's pods. `provision_timeout` is the job's own, if any."""

    def __init__(self, settings: ContextSettings, *, pinned: bool) -> None:
        self.provision_timeout: float | None = None
        self._settings = settings
        self._pinned = pinned
        self._stages: dict[str, tuple[str, float]] = {}
        self._known_nodes: set[str] = set()
        self._silent_since: dict[str, float] = {}
        self._forced_since: dict[str, float] = {}
        self._deleted_since: dict[str, float] = {}
        self._events: dict[str, PodEvent] = {}

    def on_event(self, pod: str, event: PodEvent) -> None:
        """A list of events, as after a takeover, is not in the order in which they happened."""
        known = self._events.get(pod)
        if known is None or event.time >= known.time or known.time == math.inf:
            self._events[pod] = event

    def deadline(
        self, pod: PodView, now: float, *, peers_pending: bool = False
    ) -> tuple[float, Outcome] | None:
        """When the pod's time in its stage is up, and the outcome then."""
        stage = "awaiting peers" if peers_pending and pod.stage == "preparing" else pod.stage
        if self._stages.get(pod.name, ("", 0))[0] != stage:
            self._stages[pod.name] = (stage, now)
        limit = self._limit(pod) if stage == pod.stage else None
        return limit and (self._stages[pod.name][1] + limit[0], limit[1])

    def lost_at(self, pod: PodView, node: NodeState, now: float) -> float:
        """When to take the pod for stopped, though its node has not said so."""
        if pod.node and (node != "gone" or self._pinned):
            self._known_nodes.add(pod.node)
        if pod.forced and node == "ready":
            return self._forced_since.setdefault(pod.name, now) + _FORCED_SECONDS
        if pod.stopped or node == "ready":
            self._silent_since.pop(pod.name, None)
            return math.inf
        timeout = self._settings.node_timeout
        if node == "gone":
            timeout = 0 if pod.node in self._known_nodes else _NEW_NODE_SECONDS
        if timeout < 0:
            return math.inf
        limit = self._silent_since.setdefault(pod.name, now) + timeout
        if pod.deleting:
            return min(limit, self._deleted_since.setdefault(pod.name, now) + pod.grace)
        return limit

    def _limit(self, pod: PodView) -> tuple[float, Outcome] | None:
        settings, event = self._settings, self._events.get(pod.name)
        if pod.stage == "unschedulable" and self._pinned:
            return _PINNED_SECONDS, Outcome("withdrawn", Reason.UNSCHEDULABLE, pod.message)
        if pod.stage in ("new", "unschedulable"):
            own = self.provision_timeout
            seconds = settings.provision_timeout if own is None else own
            message = f"no node took the pod within provision_timeout. {pod.message}".strip()
            outcome = Outcome("withdrawn", Reason.PROVISION_TIMEOUT, message)
            return None if seconds < 0 else (max(seconds, _PINNED_SECONDS * self._pinned), outcome)
        if pod.stage not in ("stuck", "preparing"):
            return None
        if pod.reason == MOUNT_FAILED:
            return 0, Outcome("failed", pod.reason, pod.message)
        # The kubelet shows the error of one pull all through the next.
        pulling = pod.reason in PULL_ERRORS and event and event.reason in (Reason.PULLING, "Pulled")
        if pod.stage == "stuck" and not pulling:
            return settings.start_grace, start_failure(pod.reason, pod.message)
        if pod.reason == COPYING:
            message = "its buckets were not copied within start_timeout. Mount large ones"
            return settings.start_timeout, Outcome("failed", COPY_FAILED, message)
        if event and (failure := event_failure(event.reason, event.message)):
            return settings.start_grace, failure
        message = f"the pod did not start on {pod.node} within start_timeout"
        message += f": {event.message}" if event and event.warning else ""
        return settings.start_timeout, Outcome("interrupted", Reason.START_TIMEOUT, message)
