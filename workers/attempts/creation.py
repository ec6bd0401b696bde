"""Creating an attempt's pods so that each exists once, whoever else is trying to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from broker.model.reasons import Reason
from broker.types import Json
from workers.attempts.deps import AttemptDeps
from workers.attempts.pods import AttemptPods
from workers.attempts.reporting import ProgressReporter
from workers.backoff import retry
from workers.kube.errors import KubeError
from workers.ledger.attempts import PlacementRecord
from workers.manifests.devices import claim_for
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod, placeholder_pod, unplaced_pod
from workers.manifests.policy import PodRefused
from workers.manifests.rules.violations import violation_of
from workers.outcomes.avoidance import prefer_other_nodes
from workers.outcomes.outcome import Outcome, StopRequest
from workers.outcomes.pod_status import PodView

# Nothing announces a new default queue of Kueue, which would admit a gang's ranks one by one.
_MAX_FACTS_AGE_FOR_GANGS = 30.0


class _Attempt(Protocol):
    """The attempt, which goes on hearing of pods and stop requests meanwhile."""

    pods: AttemptPods
    placement: PlacementRecord
    stop_request: StopRequest | None


class PodCreation:
    """Creates one attempt's owned objects and then its pods.

    It is in doubt once some request to create may have got through unseen, or may yet arrive. From
    then on every pod's name must be taken, even if the pods are no longer wanted.
    """

    def __init__(
        self,
        deps: AttemptDeps,
        attempt: _Attempt,
        progress: ProgressReporter,
        avoided_nodes: Sequence[str],
        *,
        inherited: bool,
    ) -> None:
        self._deps = deps
        self._attempt = attempt
        self._progress = progress
        self._avoided_nodes = avoided_nodes
        self._inherited = inherited
        self._in_doubt = False
        self._rebuilt = False

    async def run(self, ranks: Sequence[PodInputs]) -> StopRequest | None:
        """None if every pod exists."""
        if self._inherited:
            await self._doubt(ranks[0])
        if len(ranks) > 1:
            await self._deps.facts.refresh(_MAX_FACTS_AGE_FOR_GANGS)
        failure = await self._create_owned_objects(ranks[0])
        for inputs in ranks:
            await self._attempt.pods.take_turn()
            failure = await self._create_pod(inputs, failure) or failure
        if failure is None and (first := self._attempt.pods.of_rank(0)):
            self._deps.owned_objects.tie_to(first)
        return failure

    async def _create_owned_objects(self, inputs: PodInputs) -> StopRequest | None:
        async def on_doubt(message: str) -> StopRequest | None:
            await self._doubt(inputs, message)
            return self._attempt.stop_request

        # If there is a pod, they were made before it.
        if any(self._attempt.pods) or self._attempt.stop_request:
            return None
        return await self._deps.owned_objects.create(inputs, on_doubt, in_doubt=self._in_doubt)

    async def _create_pod(
        self, inputs: PodInputs, failure: StopRequest | None
    ) -> StopRequest | None:
        return await retry(
            lambda: self._try_pod(inputs, failure or self._attempt.stop_request),
            lambda error: self._doubt(inputs, f"cannot create the pod yet: {error}"),
            errors=KubeError,
        )

    async def _try_pod(self, inputs: PodInputs, unwanted: StopRequest | None) -> StopRequest | None:
        pods, calls = self._attempt.pods, self._deps.calls
        if pods.of_rank(inputs.rank):
            return None
        if unwanted and not self._in_doubt:
            return unwanted
        claim = (
            None if unwanted else claim_for(inputs, self._attempt.placement.devices[inputs.rank])
        )
        try:
            build = placeholder_pod if unwanted else self._pod
            answer = (claim and await calls.create_claim(claim)) or await self._send(inputs, build)
        except PodRefused as refusal:
            answer = Outcome("failed", refusal.reason, str(refusal))
        if isinstance(answer, Outcome):
            # An earlier try may have got through, and be the very pod that fills the quota.
            if not (self._in_doubt and (found := await calls.look_up(inputs.pod_name))):
                return unwanted or StopRequest(answer)
            answer = found
        pods.add(answer)
        if claim:
            await calls.tie_claim(answer)
        return None

    async def _send(
        self, inputs: PodInputs, build: Callable[[PodInputs], Json]
    ) -> PodView | Outcome:
        """A refusal may mean that the namespace has new rules, which another pod would meet."""
        facts = self._deps.facts.current
        while True:
            inputs = replace(inputs, facts=facts)
            answer = await self._deps.calls.create(build(inputs))
            if not (isinstance(answer, Outcome) and answer.reason == Reason.POD_REFUSED):
                return answer
            if (facts := await self._deps.facts.refresh()) == inputs.facts or self._rebuilt:
                break
            self._rebuilt = True
        inputs = replace(inputs, facts=facts)
        violation = violation_of(unplaced_pod(inputs), inputs)
        return Outcome("failed", Reason.NAMESPACE_REFUSED, violation) if violation else answer

    async def _doubt(self, inputs: PodInputs, message: str = "") -> None:
        if not self._in_doubt:
            self._in_doubt = True
            await self._deps.ledger.fence(inputs.job_id, inputs.attempt)
        if message:
            await self._progress.say(Reason.CREATE_FAILED, message)

    def _pod(self, inputs: PodInputs) -> Json:
        placement = self._attempt.placement
        node = placement.nodes[inputs.rank] if placement.nodes else None
        device = placement.devices[inputs.rank]
        pod = final_pod(inputs, device, node)
        if node is None:
            prefer_other_nodes(pod, self._avoided_nodes)
        return pod
