"""`fit` and `render`: what would become of jobs in this context, with nothing launched."""

from collections.abc import Callable
from typing import Any

from broker.model.commands import Command, Preview
from broker.model.job import JobSpec
from broker.model.options import options_of
from workers.attempts.deps import AttemptDeps
from workers.config.settings import Settings
from workers.intake.dispatch import Handler, Reply, body_of
from workers.ledger.contexts import ContextLedger
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, as_invalid_pod
from workers.manifests.ports import exposing
from workers.placement.fit import device_for
from workers.placement.placing import ClusterState, FitResult
from workers.scheduler.lines import shape_of
from workers.secrets.selection import SecretSelector


class Previews:
    def __init__(
        self,
        settings: Settings,
        deps: AttemptDeps,
        ledger: ContextLedger,
        cluster: Callable[[], ClusterState],
    ) -> None:
        self.handlers: dict[str, Handler] = {"fit": self._fit, "render": self._render}
        self._settings = settings
        self._deps = deps
        self._config = deps.config
        self._ledger = ledger
        self._cluster = cluster

    async def _fit(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._ledger.secrets_of(command.owner)
        answers = [self._answer(command.owner, spec, secrets) for spec in specs]
        return {"answers": [answer._asdict() for answer in answers]}

    async def _render(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._ledger.secrets_of(command.owner)
        return {"answers": [self._manifests(command.owner, spec, secrets) for spec in specs]}

    def _answer(self, owner: str, spec: JobSpec, secrets: SecretSelector) -> FitResult:
        if problem := self._deps.cache.problem:
            return FitResult("unknown", "ContextNotReady", problem)
        present, missing = secrets.for_job(spec.secrets)
        limit = self._settings.owner(owner).max_gpus
        return shape_of(self._config, owner, spec, present).answer(self._cluster(), missing, limit)

    def _manifests(self, owner: str, spec: JobSpec, secrets: SecretSelector) -> dict[str, Any]:
        """Of the most wanted option that the hardware allows, and not pinned to any node."""
        config, cluster = self._config, self._cluster()
        present, _ = secrets.for_job(spec.secrets)
        shape = shape_of(config, owner, spec, present)
        if shape.refusal:
            return {"reason": shape.refusal.reason, "message": shape.refusal.message}
        candidate = min(
            shape.candidates, key=lambda c: not cluster.could_run(c.requirements, spec.num_nodes)
        )
        requirements, option = candidate.requirements, options_of(spec.resources)[candidate.option]
        device = (
            device_for(cluster.capacity, requirements, cluster.absent)
            if requirements.accelerator
            else None
        )
        rank_inputs = [
            PodInputs(config, owner, spec, option, present, rank=n) for n in range(spec.num_nodes)
        ]
        runtime = self._deps.nvidia_runtime
        try:
            pods = [final_pod(each, device, None, nvidia_runtime=runtime) for each in rank_inputs]
            with as_invalid_pod():
                return {"manifests": [*pods, *exposing(rank_inputs[0])]}
        except PodRefused as refusal:
            return {"reason": refusal.reason, "message": str(refusal)}
