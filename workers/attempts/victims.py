"""Waiting until the jobs that an attempt has asked to stop have left its nodes."""

from collections.abc import Sequence

from workers.attempts.deps import AttemptDeps
from workers.attempts.runner import AttemptRunner

_POLL_SECONDS = 0.1
# A sidecar can outlive its job. After this long, kube-scheduler has to find the room.
_MAX_LINGER_SECONDS = 60.0


async def wait_for_victims(
    deps: AttemptDeps, attempt: AttemptRunner, victims: Sequence[AttemptRunner]
) -> None:
    """It also returns if the attempt is itself to be stopped."""
    capacity, now = deps.cache.capacity, deps.clock.monotonic
    for victim in victims:
        while not (victim.over or attempt.stop_request):
            await attempt.pods.wakeup.wait(_POLL_SECONDS)
    deadline = now() + _MAX_LINGER_SECONDS
    for pod in (deps.config.key(name) for victim in victims for name in victim.pods.names):
        while capacity.counts_pod(pod) and now() < deadline and not attempt.stop_request:
            await attempt.pods.wakeup.wait(_POLL_SECONDS)
