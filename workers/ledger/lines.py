"""The waiting lines, as a scheduler reads them and claims from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from broker.store.job_record import JobRecord
from broker.store.keys import ORDER_DIGITS
from workers.ledger.attempts import PlacementRecord
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.placement.fit import FitResult
from workers.queueing.fair_queue import LineHead, SortKey
from workers.queueing.shares import CurrentUsage, Meter

_LINES_AT_ONCE = 200


@dataclass(frozen=True)
class LineChanges:
    """The lines that have gained jobs, and what else a scheduler must know of Redis."""

    changed: list[tuple[str, dict[str, Any], LineHead]]
    """Each line's id, its description and its head."""
    reached: int
    complete: bool
    usage: CurrentUsage
    secrets_version: str
    reserved_here: dict[str, LineHead]
    reserved_elsewhere: set[str]
    now: float
    drained: bool


@dataclass(frozen=True)
class Claimed:
    """The jobs that a scheduler has claimed, and the lines as they then stand."""

    jobs: list[JobRecord | None]
    """None where the line had run out, or its owner had reached `max_gpus`."""
    heads: dict[str, LineHead]
    usage: CurrentUsage


class LineLedger:
    """Reads the lines and claims their jobs for one context, under its lease."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def changes(self, since: int) -> LineChanges:
        lines, usage, secrets_version, here, elsewhere, now, drained = await self._scripts.run(
            "lines_changed", since=str(since), most=_LINES_AT_ONCE
        )
        return LineChanges(
            changed=[(line, orjson.loads(about), _head(flat)) for line, _, about, flat in lines],
            reached=int(lines[-1][1]) if lines else since,
            complete=len(lines) < _LINES_AT_ONCE,
            usage=_usage(usage),
            secrets_version=secrets_version,
            reserved_here={line: _head(flat) for line, flat in here},
            reserved_elsewhere=set(elsewhere),
            now=float(now),
            drained=bool(drained),
        )

    async def claim(
        self,
        claims: Sequence[tuple[str, PlacementRecord]],
        secrets_version: str,
        max_gpus: Mapping[str, int] | None = None,
    ) -> Claimed | None:
        """None if a cancel or a secret has to go first, or the caller's secrets are out of date."""
        answer = await self._scripts.run(
            "lines_claim",
            claims=[{"line": line, "placement": each.as_json()} for line, each in claims],
            secrets=secrets_version,
            max_gpus=max_gpus or {},
        )
        if not answer:
            return None
        jobs, heads, usage = answer
        return Claimed(
            jobs=[JobRecord.parse(job[0], as_dict(job[1])) if job else None for job in jobs],
            heads={line: _head(flat) for line, flat in heads},
            usage=_usage(usage),
        )

    async def reserve(self, lines: Iterable[str]) -> None:
        """Replaces this context's reservations. The next `changes` show which it got."""
        await self._scripts.run("lines_reserve", lines=list(lines))

    async def set_verdict(self, line: str, result: FitResult) -> Literal["kept", "more", "gone"]:
        verdict = result._asdict() | {"lease": self._scripts.token}
        return await self._scripts.run("line_set_verdict", line=line, verdict=as_json(verdict))  # type: ignore[no-any-return]


def _head(answer: list[Any]) -> LineHead:
    flat, queued_at = answer
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return LineHead(
        [SortKey(int(score), int(member[:ORDER_DIGITS])) for member, score in pairs],
        float(queued_at),
    )


def _usage(answer: list[Any]) -> CurrentUsage:
    gpus, plain = (
        {owner: Meter(held, float(seconds)) for owner, held, seconds in meters}
        for meters in answer[:2]
    )
    return CurrentUsage(gpus, plain, float(answer[2]))
