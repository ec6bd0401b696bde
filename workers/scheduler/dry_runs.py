"""Finding out whether a quota has room for a line's pods, without spending an attempt on it."""

from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import orjson

from broker.model.options import options_of
from workers.attempts.manager import AttemptManager
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.cluster.pod_calls import PodCalls
from workers.config.context import ContextConfig
from workers.ledger.lines import LineLedger
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused
from workers.outcomes.outcome import Outcome
from workers.placement.placing import Placement, place_job
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line, spec_in
from workers.scheduler.loop import SchedulingLoop
from workers.time_slices import take_turn


class DryRuns:
    """Tries the pods of the lines that back off, one at a time and beside the scheduling loop."""

    def __init__(
        self,
        config: ContextConfig,
        clock: Clock,
        cache: ClusterCache,
        lines: LineCache,
        ledger: LineLedger,
        calls: PodCalls,
        attempts: AttemptManager,
        loop: SchedulingLoop,
    ) -> None:
        self._config = config
        self._now = clock.monotonic
        self._cache = cache
        self._lines = lines
        self._ledger = ledger
        self._calls = calls
        self._attempts = attempts
        self._loop = loop

    async def run(self) -> NoReturn:
        backoff = self._loop.backoff
        while True:
            await self._loop.dry_runs_due.wait()
            for line_id in backoff.due_for_dry_run(self._now()):
                if not (line := self._lines.by_id.get(line_id)):
                    backoff.on_line_missing(line_id, self._now())
                elif where := await self._place(line):
                    backoff.on_dry_run(line_id, await self._try(line, where), self._now())
                    self._loop.rescan(line.owner)

    async def _place(self, line: Line) -> Placement | None:
        await take_turn(line.owner)
        if self._cache.problem or any(a.job.line == line.id for a in self._attempts.creating):
            return None
        return place_job(self._cache.state, line.shape.candidates, line.count)

    async def _try(self, line: Line, placement: Placement) -> Outcome | None:
        [text], _ = await self._ledger.describe([line.id])
        if text and (spec := spec_in(orjson.loads(text))):
            option = options_of(spec.resources)[placement.candidate.option]
            inputs = PodInputs(self._config, line.owner, spec, option, line.secrets)
            inputs = replace(inputs, facts=line.facts, network=placement.candidate.network)
            node = placement.slots[0].node if placement.pinned else None
            with suppress(PodRefused):  # The attempt will meet this too, and record it.
                return await self._calls.dry_run(final_pod(inputs, placement.devices[0], node))
        return None
