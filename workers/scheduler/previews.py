"""`fit` and `render`: what would become of jobs in this context, with nothing launched."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import orjson

from broker.model.commands import MAX_REPLY_BYTES, Command, Preview
from broker.model.job import JobSpec, is_preemptible
from broker.model.options import options_of
from broker.model.reasons import Reason
from broker.types import Json
from workers.accelerators.offers import Device
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import MAX_FACTS_AGE, FactsCache
from workers.config.context import ContextConfig
from workers.intake.bodies import body_with_jobs
from workers.intake.dispatch import Handler, Reply
from workers.manifests.devices import claim_for
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, as_invalid_pod
from workers.manifests.ports import exposing
from workers.placement.fit import FitResult, device_for
from workers.queueing.limits import within
from workers.queueing.preemption import RunningJob
from workers.scheduler.lines import Line, shape_of
from workers.scheduler.loop import SchedulingLoop
from workers.secrets.records import SecretRecords
from workers.secrets.selection import SecretSelector
from workers.time_slices import take_turn

# The rest of a reply is for the messages of the jobs that have no manifests.
_MAX_MANIFEST_BYTES = MAX_REPLY_BYTES - 256 * 1024
_MAX_LARGE_RENDERS = 2
_SMALL_RENDER_PODS = 32
_MAX_NAMED_VICTIMS = 8
_MAX_LISTED_VICTIMS = 1000
_LEFT_OUT = {
    "reason": Reason.REPLY_TOO_LARGE,
    "message": f"this job was left out, because a reply may take at most {MAX_REPLY_BYTES:,} "
    "bytes. Render fewer jobs at once, or upgrade the client",
}


class _TooLarge(Exception):
    """A job's manifests would take about `size` bytes, which the reply has no room for."""

    def __init__(self, size: int) -> None:
        self.size = size


class Previews:
    """Handles `fit` and `render`."""

    def __init__(
        self,
        config: ContextConfig,
        cache: ClusterCache,
        secrets: SecretRecords,
        facts: FactsCache,
        loop: SchedulingLoop,
    ) -> None:
        self.handlers: dict[str, Handler] = {"fit": self._fit, "render": self._render}
        self._loop = loop
        self._config = config
        self._cache = cache
        self._secrets = secrets
        self._facts = facts
        self._large_renders = asyncio.Semaphore(_MAX_LARGE_RENDERS)

    async def _fit(self, command: Command) -> Reply:
        specs = (await body_with_jobs(command, Preview)).specs
        secrets = await self._secrets.secrets_of(command.owner)
        await self._refresh_facts()
        answers = [await self._answer(command.owner, spec, secrets) for spec in specs]
        return {"answers": answers}

    async def _render(self, command: Command) -> Reply:
        specs = (await body_with_jobs(command, Preview)).specs
        secrets = await self._secrets.secrets_of(command.owner)
        await self._refresh_facts()
        answers: list[Json] = []
        room = _MAX_MANIFEST_BYTES
        small = sum(spec.num_nodes for spec in specs) <= _SMALL_RENDER_PODS
        async with nullcontext() if small else self._large_renders:
            for spec in specs:
                try:
                    answer, size = await self._rendering(command.owner, spec, secrets, room)
                except _TooLarge as error:
                    if error.size <= _MAX_MANIFEST_BYTES:
                        break
                    answer, size = _never_fits(error.size), 0
                answers.append(answer)
                room -= size
        return {"answers": answers + [_LEFT_OUT] * (len(specs) - len(answers))}

    async def _refresh_facts(self) -> None:
        if not self._cache.problem:
            await self._facts.refresh(MAX_FACTS_AGE)

    async def _answer(self, owner: str, spec: JobSpec, secrets: SecretSelector) -> Json:
        if problem := self._cache.problem:
            return FitResult("unknown", Reason.CONTEXT_NOT_READY, problem)._asdict()
        present, missing = secrets.for_job(spec.secrets)
        limit = self._loop.settings.owner(owner).max_gpus
        facts = self._facts.current
        shape = await shape_of(self._config, owner, spec, present, facts, self._cache.state)
        await take_turn(owner)
        result = shape.fit(self._cache.state, missing, limit)
        if result.fit == "never" or missing or not (teams := self._loop.scheduler.teams):
            return result._asdict()
        line = Line("", owner, shape, preemptible=is_preemptible(spec))
        cluster, candidates = self._cache.state, within(shape.candidates, shape.count, limit)
        if obstacle := teams.obstacle(line, candidates, cluster):
            return obstacle._asdict()
        if result.fit == "now":
            return result._asdict()
        await take_turn(owner)
        loop = self._loop
        victims, too_young = teams.preview(line, candidates, cluster, loop.running, loop.redis_time)
        return (
            _stopping([each for each in victims if not each.stopping], too_young)
            or result._asdict()
        )

    async def _rendering(
        self, owner: str, spec: JobSpec, secrets: SecretSelector, room: int
    ) -> tuple[Json, int]:
        """The answer for one job, and the size of its manifests.

        They are of the most wanted option that the hardware allows, and not pinned to any node.
        """
        config, cluster, facts = self._config, self._cache.state, self._facts.current
        present, _ = secrets.for_job(spec.secrets)
        shape = await shape_of(config, owner, spec, present, facts, cluster)
        if shape.refusal:
            return {"reason": shape.refusal.reason, "message": shape.refusal.message}, 0
        await take_turn(owner)
        candidate = min(
            shape.candidates, key=lambda c: not cluster.could_run(c.requirements, spec.num_nodes)
        )
        requirements, option = candidate.requirements, options_of(spec.resources)[candidate.option]
        device = device_for(cluster.capacity, requirements, cluster.possible_nodes)
        affinity = cluster.affinity(requirements) if spec.num_nodes > 1 else None
        first = PodInputs(config, owner, spec, option, present, facts=facts)
        first = replace(first, network=candidate.network, affinity=affinity)
        rank_inputs = (replace(first, rank=rank) for rank in range(spec.num_nodes))
        manifests, size = [], 0
        try:
            for manifest in _manifests(rank_inputs, device):
                # As text, which takes a fraction of the memory.
                text = orjson.dumps(manifest)
                manifests.append(orjson.Fragment(text))
                size += len(text) + 1
                # The ranks' pods are alike, so the second one tells what all of them will take.
                expected = len(text) * spec.num_nodes if len(manifests) == 2 else 0
                if max(size, expected) > room:
                    raise _TooLarge(max(size, expected))
                await take_turn(owner)
        except PodRefused as refusal:
            return {"reason": refusal.reason, "message": str(refusal)}, 0
        return {"manifests": manifests}, size


def _stopping(victims: Sequence[RunningJob], too_young: bool) -> Json | None:
    if not victims:
        return None
    named = ", ".join(f"{each.id} of {each.owner}" for each in victims[:_MAX_NAMED_VICTIMS])
    others = len(victims) - _MAX_NAMED_VICTIMS
    message = f"it would stop {named}"
    message += f" and {others} more" if others > 0 else ""
    message += ", once they have run for min_runtime" if too_young else ""
    stops = [each.id for each in victims[:_MAX_LISTED_VICTIMS]]
    return FitResult("later", Reason.RECLAIMING, message)._asdict() | {"stops": stops}


def _manifests(rank_inputs: Iterator[PodInputs], device: Device | None) -> Iterator[Json]:
    ranks = []
    for each in rank_inputs:
        ranks.append(each)
        yield final_pod(each, device, None)
    with as_invalid_pod():
        yield from filter(None, (claim_for(each, device) for each in ranks))
        yield from exposing(ranks[0])


def _never_fits(size: int) -> Json:
    return {
        "reason": Reason.REPLY_TOO_LARGE,
        "message": f"the job's manifests would take about {size:,} bytes, and a reply may take at "
        f"most {MAX_REPLY_BYTES:,}. The job can still run. To see its pods, render it with a "
        "smaller num_nodes",
    }
