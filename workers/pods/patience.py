"""How long a pod may stay in each stage before its attempt is given up."""

from workers.pods.outcome import Outcome
from workers.pods.status import PodView
from workers.settings import ContextSettings

# The scheduler's picture can lag ours, and it tries a refused pod again within a second or two.
_PINNED_SECONDS = 5.0


def limit_of(
    pod: PodView, settings: ContextSettings, *, pinned: bool
) -> tuple[float, Outcome] | None:
    """The seconds allowed in the pod's stage, and the outcome once they are up."""
    if pod.stage == "unschedulable" and pinned:
        return _PINNED_SECONDS, Outcome("withdrawn", "Unschedulable", pod.message)
    if pod.stage in ("new", "unschedulable") and settings.provision_timeout >= 0:
        message = f"no node took the pod within provision_timeout. {pod.message}".strip()
        seconds = max(settings.provision_timeout, _PINNED_SECONDS if pinned else 0)
        return seconds, Outcome("withdrawn", "ProvisionTimeout", message)
    if pod.stage == "stuck":
        return settings.start_grace, Outcome("failed", pod.reason, pod.message)
    if pod.stage == "preparing":
        message = f"the pod did not start on {pod.node} within start_timeout"
        return settings.start_timeout, Outcome("interrupted", "StartTimeout", message)
    return None
