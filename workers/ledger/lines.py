"""The waiting lines, as a loop reads them and claims from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from broker.query.jobs import JobRecord
from workers.ledger.attempts import PlacementRecord
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.queueing.fair_queue import LineHead, SortKey
from workers.queueing.shares import CurrentUsage, Meter

DEPTH = 32
"""How many jobs of each line a loop sees, and so the most that it claims at once."""
_LINES_AT_ONCE = 200


@dataclass(frozen=True)
class Survey:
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
    jobs: list[JobRecord | None]
    """None where the line had run out, or its owner had reached `max_gpus`."""
    heads: dict[str, LineHead]
    usage: CurrentUsage


class LineLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def survey(self, since: int) -> Survey:
        lines, usage, secrets_version, here, elsewhere, now, drained = await self._scripts.run(
            "lines_changed", since=str(since), most=_LINES_AT_ONCE, depth=DEPTH
        )
        return Survey(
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
        """None if an urgent command has to go first, or the last survey is out of date."""
        answer = await self._scripts.run(
            "lines_claim",
            claims=[{"line": line, "placement": each.as_json()} for line, each in claims],
            secrets=secrets_version,
            max_gpus=max_gpus or {},
            depth=DEPTH,
        )
        if not answer:
            return None
        jobs, heads, usage = answer
        return Claimed(
            jobs=[JobRecord(job[0], as_dict(job[1])) if job else None for job in jobs],
            heads={line: _head(flat) for line, flat in heads},
            usage=_usage(usage),
        )

    async def reserve(self, lines: Iterable[str]) -> None:
        """Replaces this context's reservations. The next survey shows which it got."""
        await self._scripts.run("lines_reserve", lines=list(lines))

    async def judge(
        self, line: str, fit: str, reason: str, message: str
    ) -> Literal["kept", "more", "gone"]:
        verdict = {"fit": fit, "reason": reason, "message": message, "lease": self._scripts.token}
        return await self._scripts.run("line_set_verdict", line=line, verdict=as_json(verdict))  # type: ignore[no-any-return]


def _head(answer: list[Any]) -> LineHead:
    flat, queued_at = answer
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return LineHead(
        [SortKey(int(score), int(member[:12])) for member, score in pairs], float(queued_at)
    )


def _usage(answer: list[Any]) -> CurrentUsage:
    gpus, plain = (
        {owner: Meter(held, float(seconds)) for owner, held, seconds in meters}
        for meters in answer[:2]
    )
    return CurrentUsage(gpus, plain, float(answer[2]))
