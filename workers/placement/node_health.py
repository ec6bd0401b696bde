"""Which nodes to keep away from, and for how long."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from broker.model.reasons import Reason
from workers.config.context import BadNodes

# Interruptions that say nothing of the node.
_BLAMELESS = (Reason.POD_LOST, Reason.PREEMPTED, Reason.NODE_LOST, Reason.NAME_TAKEN)
# Node conditions, as node-problem-detector and the clouds' own agents name them.
_ABOUT_GPUS = re.compile("gpu|xid|nvlink|nvswitch|nvidia|acceleratedhardware", re.IGNORECASE)
_GOOD_IF_TRUE = re.compile("(?<!not)(?<!un)(ready|healthy)$", re.IGNORECASE)
_BAD_IF_TRUE = re.compile(
    "xid|ecc|error|fail|fault|problem|unhealthy|notready|lost|missing|fallen", re.IGNORECASE
)


class QuarantinedNode(NamedTuple):
    """Until when a node is kept out of placement, and why. 0 is while its fault lasts."""

    until: float
    why: str


def may_be_the_nodes_fault(reason: str | None) -> bool:
    return reason not in _BLAMELESS


def gpu_fault(node: Mapping[str, Any]) -> str | None:
    for condition in (node.get("status") or {}).get("conditions") or ():
        kind, status = condition.get("type", ""), condition.get("status")
        if _ABOUT_GPUS.search(kind):
            good_if_true = _GOOD_IF_TRUE.search(kind)
            if (
                status == "False"
                if good_if_true
                else status == "True" and _BAD_IF_TRUE.search(kind)
            ):
                return f"it reports {kind}={status}: {condition.get('message') or ''}".rstrip(": ")
    return None


class Strikes:
    """Counts interruptions by node. A job counts once, since the fault may be its own."""

    def __init__(self, settings: BadNodes) -> None:
        self._settings = settings
        self._by_node: dict[str, dict[str, float]] = {}

    def add(self, node: str, job_id: str, reason: str, now: float) -> QuarantinedNode | None:
        # One reboot ends all of a node's jobs, and the node is none the worse for it.
        if reason in _BLAMELESS or reason == Reason.NODE_REBOOTED:
            return None
        horizon = now - self._settings.within
        self._by_node = {n: js for n, js in self._by_node.items() if max(js.values()) > horizon}
        jobs = {job: time for job, time in self._by_node.pop(node, {}).items() if time > horizon}
        jobs[job_id] = now
        if len(jobs) < self._settings.failures:
            self._by_node[node] = jobs
            return None
        why = f"{len(jobs)} different jobs were interrupted there, the last by {reason}"
        return QuarantinedNode(now + self._settings.avoid_for, why)
