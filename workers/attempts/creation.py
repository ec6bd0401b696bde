"""Creating an attempt's pods so that each exists once, whoever else is trying to."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from broker.types import Json
from workers.attempts.deps import AttemptDeps
from workers.backoff import Backoff
from workers.kube.errors import KubeError
from workers.ledger.attempts import PlacementRecord
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod, placeholder_pod
from workers.manifests.policy import PodRefused
from workers.outcomes.avoidance import Avoidance, prefer_other_nodes
from workers.outcomes.outcome import CANCELLED, Outcome
from workers.outcomes.pod_status import PodView


class Creating(Protocol):
    """The attempt, which goes on hearing of pods and cancels meanwhile."""

    pods: dict[str, PodView]
    cancelled: bool
    placement: PlacementRecord
    avoidance: Avoidance


class Creation:
    """It is `in_doubt` once some create may have got through unseen, or may yet arrive.

    From then on every name must be taken, even if the pods are no longer wanted.
    """

    def __init__(
        self,
        deps: AttemptDeps,
        attempt: Creating,
        tell: Callable[[str, str], Awaitable[None]],
        *,
        inherited: bool,
    ) -> None:
        self._deps = deps
        self._attempt = attempt
        self._tell = tell
        self._inherited = inherited
        self._in_doubt = False

    async def run(self, rank_inputs: Sequence[PodInputs]) -> Outcome | None:
        """None if every pod exists."""
        if self._inherited:
            await self._doubt(rank_inputs[0])
        outcome = await self._create_owned_objects(rank_inputs[0])
        for inputs in rank_inputs:
            refusal = await self._create(inputs, abandoned=outcome is not None)
            outcome = outcome or refusal
        if outcome is None:
            self._deps.owned_objects.tie_to(self._attempt.pods[rank_inputs[0].pod_name])
        return outcome

    async def _create_owned_objects(self, inputs: PodInputs) -> Outcome | None:
        async def trouble(message: str) -> bool:
            await self._doubt(inputs)
            await self._tell("CreateFailed", message)
            return not self._attempt.cancelled

        # If there is a pod, they were made before it.
        if self._attempt.pods or self._attempt.cancelled:
            return None
        return await self._deps.owned_objects.create(inputs, trouble, in_doubt=self._in_doubt)

    async def _create(self, inputs: PodInputs, *, abandoned: bool) -> Outcome | None:
        pods, calls, backoff = self._attempt.pods, self._deps.calls, Backoff()
        while inputs.pod_name not in pods:
            unwanted = abandoned or self._attempt.cancelled
            if unwanted and not self._in_doubt:
                return CANCELLED
            try:
                answer = await calls.create(
                    placeholder_pod(inputs) if unwanted else self._pod(inputs)
                )
            except PodRefused as refusal:
                answer = Outcome("failed", refusal.reason, str(refusal))
            except KubeError as error:
                await self._doubt(inputs)
                await self._tell("CreateFailed", f"cannot create the pod yet: {error}")
                await backoff.sleep()
                continue
            if isinstance(answer, Outcome):
                # An earlier try may have got through, and be the very pod that fills the quota.
                found = await calls.look_up(inputs.pod_name) if self._in_doubt else None
                if found is None:
                    return CANCELLED if unwanted else answer
                answer = found
            pods.setdefault(inputs.pod_name, answer)
        return None

    async def _doubt(self, inputs: PodInputs) -> None:
        if not self._in_doubt:
            self._in_doubt = True
            await self._deps.ledger.fence(inputs.job_id, inputs.attempt)

    def _pod(self, inputs: PodInputs) -> Json:
        placement = self._attempt.placement
        node = placement.nodes[inputs.rank] if placement.nodes else None
        device = placement.devices[inputs.rank]
        pod = final_pod(inputs, device, node, nvidia_runtime=self._deps.nvidia_runtime)
        if node is None:
            prefer_other_nodes(pod, self._attempt.avoidance.nodes)
        return pod
