"""The ledger's records of attempts: which are active, their progress, and how each ends."""

import asyncio
import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from broker.model.identity import digest
from broker.model.job import JobSpec
from broker.model.reasons import Reason
from broker.model.records import ACTIVE_STATES
from broker.store.job_record import JobRecord
from broker.types import Json
from workers.accelerators.offers import Device
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.outcomes.avoidance import AVOIDANCES, Avoidances
from workers.outcomes.next_state import next_state
from workers.outcomes.node_time import BoundInterval
from workers.outcomes.outcome import Outcome, StopRequest
from workers.placement.affinity import Affinity
from workers.placement.networks import Network
from workers.placement.placing import Placement
from workers.placement.topology import spanned_by

AttemptId = tuple[str, int]
"""A job's id, and the number of one of its attempts."""

_MAX_CACHED_SPECS = 128
# These ignore the keys that a later release adds.
_DEVICES = TypeAdapter(list[Device | None])
_NETWORK = TypeAdapter[Network | None](Network | None)
_AFFINITY = TypeAdapter[Affinity | None](Affinity | None)
_OUTCOME = TypeAdapter(Outcome)


@dataclass(frozen=True)
class PlacementRecord:
    """A placement as it is stored: enough for any worker to create the same pods."""

    option: int
    nodes: list[str]
    """One for each rank, or none if the pods are unpinned."""
    devices: list[Device | None]
    domains: dict[str, list[str]] = field(default_factory=dict)
    network: Network | None = None
    affinity: Affinity | None = None

    @classmethod
    def for_claim(cls, placement: Placement) -> "PlacementRecord":
        slots, candidate = placement.slots if placement.pinned else (), placement.candidate
        return cls(
            candidate.option,
            [slot.node for slot in slots],
            placement.devices,
            spanned_by([slot.domain for slot in slots]),
            candidate.network,
            placement.affinity,
        )

    def as_json(self) -> str:
        first = self.devices[0]
        optional = {
            "domains": self.domains,
            "network": self.network and self.network.preset,
            "network_choice": self.network and _NETWORK.dump_python(self.network, mode="json"),
            "affinity": self.affinity and asdict(self.affinity),
        }
        return as_json(
            {
                "option": self.option,
                "nodes": self.nodes,
                "accelerators": first and f"{first.model}:{first.count}",
                "gpus": sum(device.count for device in self.devices if device),
                "devices": [device and asdict(device) for device in self.devices],
            }
            | {name: value for name, value in optional.items() if value}
        )

    @classmethod
    def of(cls, job: JobRecord) -> "PlacementRecord":
        stored = job.placement
        return cls(
            stored.option,
            stored.nodes,
            _DEVICES.validate_python(stored.devices),
            stored.domains,
            _NETWORK.validate_python(stored.network_choice),
            _AFFINITY.validate_python(stored.affinity),
        )


def stop_requests(job: JobRecord) -> list[StopRequest]:
    """What users and operators have asked of the job's attempt, the strongest first."""
    causes = (
        Outcome("cancelled", Reason.CANCELLED, job.cancel_request),
        Outcome(
            "withdrawn", Reason.RECLAIMED if job.reclaimed else Reason.DRAINED, job.drain_request
        ),
    )
    return [StopRequest(cause) for cause in causes if cause.message]


def stop_under_way(job: JobRecord) -> StopRequest | None:
    """The request that an earlier leader had begun to carry out of its own accord, if any."""
    cause = _OUTCOME.validate_python(job.stop_cause) if job.stop_cause else None
    # Release 1 records a cancel or a drain like this, too.
    return StopRequest(cause) if cause and cause.kind != "cancelled" else None


def avoidances_of(job: JobRecord) -> Avoidances:
    return AVOIDANCES.validate_python(job.avoidances)


@dataclass(frozen=True)
class AttemptFacts:
    """What is recorded of an attempt besides its outcome. None of it changes the job's state."""

    logged: Sequence[int] = ()
    """The ranks whose logs are about to be saved."""
    bound: BoundInterval | None = None
    peak_memory: int | None = None
    remark: str = ""
    """It follows the message, if the job ends."""


NO_FACTS = AttemptFacts()


def ending_of(
    job: JobRecord, spec: JobSpec, outcome: Outcome, facts: AttemptFacts = NO_FACTS
) -> Json:
    """The job's next state, in the form that lib/attempts.lua records."""
    decided = next_state(outcome, spec, job.retries_used, stop_requests(job))
    outcome, remark = decided.outcome, "" if decided.state == "queued" else facts.remark
    record = {
        "outcome": outcome.kind,
        "reason": outcome.reason,
        "message": _joined(outcome.message, remark),
        "exit_code": outcome.exit_code,
        "rank": outcome.rank,
        "logged": facts.logged,
        **({"peak_memory": facts.peak_memory} if facts.peak_memory else {}),
    }
    ending = {
        "state": decided.state,
        "reason": decided.cause.reason,
        "message": _joined(decided.cause.message, remark),
        "exit_code": outcome.exit_code,
        "result": outcome.result,
        "counter": decided.counter,
        "delay": decided.delay * random.uniform(1, 1.25),
        "record": as_json(record),
        "bound": facts.bound,
        "cancel_request": job.cancel_request,
        "drain_request": job.drain_request,
    }
    return {name: value for name, value in ending.items() if value is not None}


def _joined(message: str | None, remark: str) -> str | None:
    return f"{message}; {remark}" if message and remark else remark or message


class AttemptLedger:
    """Reads and changes the attempts of one context, under its lease."""

    def __init__(self, scripts: Scripts, fence_seconds: float) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._context = scripts.context
        self._fence_seconds = fence_seconds
        self._specs: dict[str, asyncio.Future[Any]] = {}

    async def active(self) -> list[JobRecord]:
        ids = await self._scripts.read("SMEMBERS", self._keys.active(self._context))
        return await self.jobs(ids)

    async def jobs(self, ids: Iterable[str]) -> list[JobRecord]:
        return await self._scripts.read_jobs(ids)

    async def stopping(self) -> set[AttemptId]:
        """The attempts that have a stop request."""
        members = await self._scripts.read("SMEMBERS", self._keys.stopping(self._context))
        return {(job_id, int(number)) for job_id, number in (each.split(":") for each in members)}

    async def forget_stop(self, job_id: str, attempt: int) -> None:
        """For an attempt that was given up while this context had no worker."""
        await self._scripts.run("attempt_forget_stop", id=job_id, attempt=attempt)

    async def spec(self, job: JobRecord) -> JobSpec:
        if job.spec_id not in self._specs:
            if len(self._specs) >= _MAX_CACHED_SPECS:
                self._specs.clear()
            self._specs[job.spec_id] = asyncio.ensure_future(
                self._scripts.read("HGET", self._keys.specs, job.spec_id)
            )
        shared = orjson.loads(await asyncio.shield(self._specs[job.spec_id]))
        return JobSpec.model_validate(job.spec(shared))

    async def contexts(self) -> set[str]:
        return set(await self._scripts.read("SMEMBERS", self._keys.contexts))

    async def set_running(self, job_id: str, attempt: int) -> None:
        await self._scripts.run("attempt_set_running", id=job_id, attempt=attempt)

    async def progress(self, job_id: str, attempt: int, reason: str | None, message: str) -> None:
        await self._scripts.run(
            "attempt_progress", id=job_id, attempt=attempt, reason=reason, message=message
        )

    async def fence(self, job_id: str, attempt: int) -> None:
        await self._scripts.run("attempt_fence", id=job_id, attempt=attempt)

    async def begin_stop(self, job_id: str, attempt: int, request: StopRequest) -> None:
        cause = as_json(request.cause)
        await self._scripts.run("attempt_begin_stop", id=job_id, attempt=attempt, cause=cause)

    async def avoid(self, job: JobRecord, avoidances: Avoidances) -> None:
        """Gives the job a line that it shares only with like jobs that avoid the same."""
        text = AVOIDANCES.dump_json(avoidances, exclude_defaults=True).decode()
        shape = await self._scripts.read("HGET", self._keys.shapes, job.spec_id)
        await self._scripts.run(
            "attempt_avoid", id=job.id, attempt=job.attempt, avoid=text, line=digest([shape, text])
        )

    async def finish(
        self, job: JobRecord, spec: JobSpec, outcome: Outcome, facts: AttemptFacts = NO_FACTS
    ) -> float:
        """Ends the job's attempt. Returns the seconds for which its pods' names must stay taken."""
        while True:
            answer = await self._scripts.run(
                "attempt_finish",
                id=job.id,
                attempt=job.attempt,
                ending=ending_of(job, spec, outcome, facts),
                fence_seconds=self._fence_seconds,
            )
            if isinstance(answer, int):
                return self._fence_seconds if answer else 0.0
            job = JobRecord.parse(job.id, as_dict(answer))

    async def liveness(self, job_id: str, attempt: int) -> Literal["live", "over", "unknown"]:
        state, latest, context = await self._scripts.read(
            "HMGET", self._keys.job(job_id), "state", "attempt", "context"
        )
        if attempt > int(latest or 0):
            return "unknown"
        if attempt < int(latest) or state not in ACTIVE_STATES:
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
