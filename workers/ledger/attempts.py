"""The attempts that one context is running."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from broker.model.identity import digest
from broker.model.job import JobSpec
from broker.query.jobs import JobRecord
from workers.accelerators.offers import Device
from workers.ledger.scripts import Scripts, as_json
from workers.outcomes.avoidance import AVOIDANCES, Avoidances
from workers.outcomes.next_state import NextState
from workers.outcomes.node_time import BoundInterval
from workers.outcomes.outcome import Outcome

_MAX_CACHED_SPECS = 128
# These ignore the keys that a later release adds.
_DEVICES = TypeAdapter(list[Device | None])
_OUTCOME = TypeAdapter(Outcome)


@dataclass(frozen=True)
class PlacementRecord:
    """Enough for any worker to create the same pods. `nodes` is empty if they are unpinned."""

    option: int
    nodes: list[str]
    devices: list[Device | None]
    """One for each rank."""

    def as_json(self) -> str:
        first = self.devices[0]
        return as_json(
            {
                "option": self.option,
                "nodes": self.nodes,
                "accelerators": first and f"{first.model}:{first.count}",
                "gpus": sum(device.count for device in self.devices if device),
                "devices": [device and asdict(device) for device in self.devices],
            }
        )

    @classmethod
    def of(cls, job: JobRecord) -> "PlacementRecord":
        stored = orjson.loads(job.fields["placement"])
        devices = _DEVICES.validate_python(stored["devices"])
        return cls(stored["option"], stored["nodes"], devices)


def decided_outcome(job: JobRecord) -> Outcome | None:
    """Set if a worker had begun to stop the attempt's pods."""
    return _OUTCOME.validate_json(job.fields["verdict"]) if "verdict" in job.fields else None


def avoidances_of(job: JobRecord) -> Avoidances:
    return AVOIDANCES.validate_json(job.fields.get("avoid", "{}"))


class AttemptLedger:
    def __init__(self, scripts: Scripts, fence_seconds: float) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._context = scripts.context
        self._fence_seconds = fence_seconds
        self._specs: dict[str, asyncio.Future[Any]] = {}

    async def active(self) -> list[JobRecord]:
        ids = list(await self._scripts.read("SMEMBERS", self._keys.active(self._context)))
        jobs: list[JobRecord] = []
        for start in range(0, len(ids), 500):
            page = ids[start : start + 500]
            async with self._scripts.redis.pipeline(transaction=False) as pipeline:
                for job_id in page:
                    pipeline.hgetall(self._keys.job(job_id))
                hashes = await pipeline.execute()
            jobs += [JobRecord(id, each) for id, each in zip(page, hashes, strict=True) if each]
        return jobs

    async def stopping(self) -> set[tuple[str, int]]:
        """The attempts that are to be stopped, by job and number."""
        members = await self._scripts.read("SMEMBERS", self._keys.stopping(self._context))
        return {(job_id, int(number)) for job_id, number in (each.split(":") for each in members)}

    async def stopped(self, job_id: str, attempt: int) -> None:
        """For one that was given up while this context had no worker."""
        await self._scripts.read("SREM", self._keys.stopping(self._context), f"{job_id}:{attempt}")

    async def spec(self, job: JobRecord) -> JobSpec:
        name = job.plan["spec"]
        if name not in self._specs:
            if len(self._specs) >= _MAX_CACHED_SPECS:
                self._specs.clear()
            self._specs[name] = asyncio.ensure_future(
                self._scripts.read("HGET", self._keys.specs, name)
            )
        return JobSpec.model_validate(job.spec(await asyncio.shield(self._specs[name])))

    async def run(self, job_id: str, attempt: int) -> None:
        await self._scripts.run("attempt_set_running", id=job_id, attempt=attempt)

    async def contexts(self) -> set[str]:
        return set(await self._scripts.read("SMEMBERS", self._keys.contexts))

    async def avoid(self, job: JobRecord, attempt: int, avoidances: Avoidances) -> None:
        """Gives the job a line that it shares only with like jobs that avoid the same."""
        text = AVOIDANCES.dump_json(avoidances, exclude_defaults=True).decode()
        shape = await self._scripts.read("HGET", self._keys.shapes, job.plan["spec"])
        await self._scripts.run(
            "attempt_avoid", id=job.id, attempt=attempt, avoid=text, line=digest([shape, text])
        )

    async def progress(self, job_id: str, attempt: int, reason: str | None, message: str) -> None:
        await self._scripts.run(
            "attempt_progress", id=job_id, attempt=attempt, reason=reason, message=message
        )

    async def fence(self, job_id: str, attempt: int) -> None:
        await self._scripts.run("attempt_fence", id=job_id, attempt=attempt)

    async def decide(self, job_id: str, attempt: int, outcome: Outcome) -> None:
        await self._scripts.run(
            "attempt_begin_stop", id=job_id, attempt=attempt, verdict=as_json(outcome)
        )

    async def settle(
        self,
        job_id: str,
        attempt: int,
        outcome: Outcome,
        settlement: NextState,
        logged: Sequence[int] = (),
        bound: BoundInterval | None = None,
    ) -> float:
        """Returns the seconds for which the attempt's pod names must stay taken.

        `logged` is the ranks whose logs are about to be saved.
        """
        record = {
            "outcome": outcome.kind,
            "reason": outcome.reason,
            "message": outcome.message,
            "exit_code": outcome.exit_code,
            "rank": outcome.rank,
            "logged": logged,
        }
        fenced = await self._scripts.run(
            "attempt_finish",
            id=job_id,
            attempt=attempt,
            state=settlement.state,
            counter=settlement.counter,
            delay=settlement.delay * random.uniform(1, 1.25),
            reason=outcome.reason,
            message=outcome.message,
            exit_code=outcome.exit_code,
            result=outcome.result,
            record=as_json(record),
            bound=bound,
            fence_seconds=self._fence_seconds,
        )
        return self._fence_seconds if fenced else 0.0

    async def standing(self, job_id: str, attempt: int) -> Literal["live", "over", "unknown"]:
        state, latest, context = await self._scripts.read(
            "HMGET", self._keys.job(job_id), "state", "attempt", "context"
        )
        if attempt > int(latest or 0):
            return "unknown"
        if attempt < int(latest) or state not in ("starting", "running"):
            return "over"
        return "live" if context == self._context else "unknown"

    async def fence_left(self, job_id: str, attempt: int) -> float:
        fences = self._keys.fences(self._context)
        until = await self._scripts.read("ZSCORE", fences, f"{job_id}:{attempt}")
        if until is None:
            return 0.0
        return min(max(float(until) - await self.now(), 0.0), self._fence_seconds)

    async def now(self) -> float:
        return await self._scripts.now()
