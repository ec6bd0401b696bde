"""When an attempt's pods had nodes, by the cluster's account. It holds with no worker watching."""

from collections.abc import Sequence
from datetime import datetime
from typing import NotRequired, TypedDict

from workers.outcomes.pod_status import PodView


class BoundInterval(TypedDict):
    """The time for which an attempt's pods were bound to nodes.

    `start` is Unix seconds. Without `seconds`, it lasts until now.
    """

    start: float
    seconds: NotRequired[float]


def bound_interval_of(pods: Sequence[PodView], *, ran: bool) -> BoundInterval | None:
    """None if the pods do not tell, as when they have gone."""
    placed = [pod for pod in pods if pod.node]
    if not placed:
        return None if ran else BoundInterval(start=0, seconds=0)
    if not all(pod.bound_at for pod in placed):
        return None
    start = min(_seconds(pod.bound_at) for pod in placed)
    if not all(pod.vacated_at for pod in placed):
        return BoundInterval(start=start)
    return BoundInterval(
        start=start, seconds=max(_seconds(pod.vacated_at) for pod in placed) - start
    )


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
