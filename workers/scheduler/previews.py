"""`fit` and `render`: what would become of jobs in this context, with nothing launched."""

from collections.abc import Callable
from typing import Any

from broker.model.commands import Command, Preview
from broker.model.job import JobSpec
from broker.model.options import options_of
from workers.attempts.deps import Workbench
from workers.config.settings import Settings
from workers.intake.dispatch import Handler, Reply, body_of
from workers.ledger.contexts import ContextLedger
from workers.manifests.inputs import PodOrder
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, refusing_nonsense
from workers.manifests.ports import exposing
from workers.placement.fit import device_for
from workers.placement.placing import Answer, Ground
from workers.scheduler.lines import shape_of
from workers.secrets.selection import OwnersSecrets


class Previews:
    def __init__(
        self,
        settings: Settings,
        bench: Workbench,
        ledger: ContextLedger,
        ground: Callable[[], Ground],
    ) -> None:
        self.handlers: dict[str, Handler] = {"fit": self._fit, "render": self._render}
        self._settings = settings
        self._bench = bench
        self._site = bench.site
        self._ledger = ledger
        self._ground = ground

    async def _fit(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._ledger.secrets_of(command.owner)
        answers = [self._answer(command.owner, spec, secrets) for spec in specs]
        return {"answers": [answer._asdict() for answer in answers]}

    async def _render(self, command: Command) -> Reply:
        specs = body_of(command, Preview).specs
        secrets = await self._ledger.secrets_of(command.owner)
        return {"answers": [self._manifests(command.owner, spec, secrets) for spec in specs]}

    def _answer(self, owner: str, spec: JobSpec, secrets: OwnersSecrets) -> Answer:
        if problem := self._bench.picture.problem:
            return Answer("unknown", "ContextNotReady", problem)
        present, missing = secrets.for_job(spec.secrets)
        limit = self._settings.owner(owner).max_gpus
        return shape_of(self._site, owner, spec, present).answer(self._ground(), missing, limit)

    def _manifests(self, owner: str, spec: JobSpec, secrets: OwnersSecrets) -> dict[str, Any]:
        """Of the most wanted option that the hardware allows, and not pinned to any node."""
        site, ground = self._site, self._ground()
        present, _ = secrets.for_job(spec.secrets)
        shape = shape_of(site, owner, spec, present)
        if shape.refusal:
            return {"reason": shape.refusal.reason, "message": shape.refusal.message}
        candidate = min(
            shape.candidates, key=lambda c: not ground.could_run(c.demand, spec.num_nodes)
        )
        demand, option = candidate.demand, options_of(spec.resources)[candidate.option]
        device = device_for(ground.capacity, demand, ground.absent) if demand.wish else None
        orders = [
            PodOrder(site, owner, spec, option, present, rank=n) for n in range(spec.num_nodes)
        ]
        runtime = self._bench.nvidia_runtime
        try:
            pods = [final_pod(each, device, None, nvidia_runtime=runtime) for each in orders]
            with refusing_nonsense():
                return {"manifests": [*pods, *exposing(orders[0])]}
        except PodRefused as refusal:
            return {"reason": refusal.reason, "message": str(refusal)}
