"""`fit` and `render`: what would become of jobs in this context, with nothing launched."""

from typing import Any

from broker.model.commands import Command, Preview
from broker.model.job import JobSpec
from broker.model.options import options_of
from broker.model.reasons import Reason
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import MAX_FACTS_AGE, FactsCache
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.intake.dispatch import Handler, Reply, body_of
from workers.manifests.devices import claim_for
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, as_invalid_pod
from workers.manifests.ports import exposing
from workers.placement.fit import FitResult, device_for
from workers.scheduler.lines import shape_of
from workers.secrets.records import SecretRecords
from workers.secrets.selection import SecretSelector


class Previews:
    """Handles `fit` and `render`."""

    def __init__(
        self,
        settings: Settings,
        config: ContextConfig,
        cache: ClusterCache,
        secrets: SecretRecords,
        facts: FactsCache,
    ) -> None:
        self.handlers: dict[str, Handler] = {"fit": self._fit, "render": self._render}
        self._settings = settings
        self._config = config
        self._cache = cache
        self._secrets = secrets
        self._facts = facts

    async def _fit(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._secrets.secrets_of(command.owner)
        await self._refresh_facts()
        answers = [await self._answer(command.owner, spec, secrets) for spec in specs]
        return {"answers": [answer._asdict() for answer in answers]}

    async def _render(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._secrets.secrets_of(command.owner)
        await self._refresh_facts()
        return {"answers": [await self._manifests(command.owner, spec, secrets) for spec in specs]}

    async def _refresh_facts(self) -> None:
        if not self._cache.problem:
            await self._facts.refresh(MAX_FACTS_AGE)

    async def _answer(self, owner: str, spec: JobSpec, secrets: SecretSelector) -> FitResult:
        if problem := self._cache.problem:
            return FitResult("unknown", Reason.CONTEXT_NOT_READY, problem)
        present, missing = secrets.for_job(spec.secrets)
        limit = self._settings.owner(owner).max_gpus
        shape = await shape_of(self._config, owner, spec, present, self._facts.current)
        return shape.fit(self._cache.state, missing, limit)

    async def _manifests(
        self, owner: str, spec: JobSpec, secrets: SecretSelector
    ) -> dict[str, Any]:
        """Of the most wanted option that the hardware allows, and not pinned to any node."""
        config, cluster, facts = self._config, self._cache.state, self._facts.current
        present, _ = secrets.for_job(spec.secrets)
        shape = await shape_of(config, owner, spec, present, facts)
        if shape.refusal:
            return {"reason": shape.refusal.reason, "message": shape.refusal.message}
        candidate = min(
            shape.candidates, key=lambda c: not cluster.could_run(c.requirements, spec.num_nodes)
        )
        requirements, option = candidate.requirements, options_of(spec.resources)[candidate.option]
        device = device_for(cluster.capacity, requirements, cluster.possible_nodes)
        rank_inputs = [
            PodInputs(config, owner, spec, option, present, rank=n, facts=facts)
            for n in range(spec.num_nodes)
        ]
        try:
            pods = [final_pod(each, device, None) for each in rank_inputs]
            with as_invalid_pod():
                claims = [claim for each in rank_inputs if (claim := claim_for(each, device))]
                return {"manifests": [*pods, *claims, *exposing(rank_inputs[0])]}
        except PodRefused as refusal:
            return {"reason": refusal.reason, "message": str(refusal)}
