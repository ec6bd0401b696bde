"""What the pods of one attempt, in rank order, come to together."""

from collections.abc import Sequence, Set
from dataclasses import replace

from broker.model.reasons import Reason
from workers.outcomes.outcome import NEVER_STARTED, Outcome
from workers.outcomes.pod_status import LOST, PodView
from workers.placement.node_health import may_be_the_nodes_fault

_UNSAVED = Outcome(
    "interrupted", Reason.NODE_LOST, "it was lost before its output was known to be uploaded"
)


def outcome_of(pods: Sequence[PodView]) -> Outcome | None:
    """None while the attempt goes on. One rank's failure ends it for all."""
    if failed := [pod for pod in pods if _failure(pod)]:
        return _first_cause(failed, pods)
    for pod in pods if len(pods) > 1 else ():
        # At once, so that every rank can save its work while the others still answer.
        if pod.deleting and not (pod.outcome or pod.done or pod.finished_at):
            return of_rank(pod.disruption or LOST, pod, pods)
    if all(pod.outcome or pod.done for pod in pods):
        return pods[0].outcome or Outcome("succeeded", exit_code=0)
    return None


def final_outcome(outcome: Outcome, pods: Sequence[PodView], stopped_by_us: Set[str]) -> Outcome:
    """The outcome once all pods have stopped, and how each ended is known."""
    if outcome.kind == "succeeded":
        if unsaved := [pod for pod in pods if pod.has_mount and _failure(pod)]:
            return _first_cause(unsaved, pods)
        if silent := [pod for pod in pods if pod.has_mount and not pod.outcome]:
            return of_rank(_UNSAVED, silent[0], pods)
        # A rank that lingered gives its result only as it stops.
        last = pods[0].outcome
        return last if last and last.kind == "succeeded" else outcome
    if pods and all(pod.scripted and pod.outcome and not _failure(pod) for pod in pods):
        # It finished before the request to stop reached it.
        return pods[0].outcome or outcome
    if outcome.reason in NEVER_STARTED and any(pod.started for pod in pods):
        # It started in the moment that it was given up, so this was a run after all.
        return outcome_of(pods) or LOST
    if outcome.kind in ("failed", "interrupted") and len(pods) > 1:
        causes = [
            pod
            for pod in pods
            if (failure := _failure(pod))
            and (pod.name not in stopped_by_us or _not_by_our_signal(failure))
        ]
        return _first_cause(causes, pods) if causes else outcome
    return outcome


def of_rank(outcome: Outcome, pod: PodView, pods: Sequence[PodView]) -> Outcome:
    if len(pods) == 1:
        return outcome
    message = f"rank {pod.rank}: {outcome.message or outcome.reason}"
    return replace(outcome, message=message, rank=pod.rank)


def _failure(pod: PodView) -> Outcome | None:
    return pod.outcome if pod.outcome and pod.outcome.kind != "succeeded" else None


def _not_by_our_signal(failure: Outcome) -> bool:
    by_the_node = failure.kind == "interrupted" and failure.reason != LOST.reason
    return by_the_node or failure.reason == Reason.OOM_KILLED


def _first_cause(failed: Sequence[PodView], pods: Sequence[PodView]) -> Outcome:
    """The other ranks tend to fail of losing a peer, often before the peer's own end is known."""

    def earliness(pod: PodView) -> tuple[bool, str, bool, float]:
        failure = _failure(pod) or LOST
        return (
            failure.kind != "interrupted",
            pod.finished_at,
            failure.reason == Reason.ERROR,
            pod.serial,
        )

    first = min(failed, key=earliness)
    return of_rank(first.outcome or LOST, first, pods)


def suspect_nodes(cause: Outcome, pods: Sequence[PodView]) -> dict[str, str]:
    """The nodes that may be at fault for an attempt's end, each with the reason."""
    suspects = [(pod, cause) for pod in pods if pod.rank == cause.rank]
    if cause.reason == Reason.START_TIMEOUT and len(pods) > 1:
        # A rank that has an address is only waiting for the others.
        suspects = [(pod, cause) for pod in pods if not pod.address]
    suspects += [(pod, pod.outcome) for pod in pods if pod.outcome]
    return {
        pod.node: end.reason or ""
        for pod, end in suspects
        if pod.node and end.kind == "interrupted" and may_be_the_nodes_fault(end.reason)
    }
