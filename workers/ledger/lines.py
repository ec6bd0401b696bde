"""The waiting lines, as a launcher reads them and claims from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from broker.query.jobs import StoredJob
from workers.ledger.attempts import Placement
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.queueing.fair_queue import Front, Ticket
from workers.queueing.shares import Meter, Usage

DEPTH = 32
"""How many jobs of each line a launcher sees, and so the most that it claims at once."""
_LINES_AT_ONCE = 200


@dataclass(frozen=True)
class Survey:
    changed: list[tuple[str, dict[str, Any], Front]]
    """Each line's id, its description and its front."""
    reached: int
    complete: bool
    usage: Usage
    secrets_version: str
    reserved_here: dict[str, Front]
    reserved_elsewhere: set[str]
    now: float
    drained: bool


@dataclass(frozen=True)
class Claimed:
    jobs: list[StoredJob | None]
    """None where the line had run out, or its owner had reached `max_gpus`."""
    fronts: dict[str, Front]
    usage: Usage


class LineLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def survey(self, since: int) -> Survey:
        lines, usage, secrets_version, here, elsewhere, now, drained = await self._scripts.run(
            "lines_changed", since=str(since), most=_LINES_AT_ONCE, depth=DEPTH
        )
        return Survey(
            changed=[(line, orjson.loads(about), _front(flat)) for line, _, about, flat in lines],
            reached=int(lines[-1][1]) if lines else since,
            complete=len(lines) < _LINES_AT_ONCE,
            usage=_usage(usage),
            secrets_version=secrets_version,
            reserved_here={line: _front(flat) for line, flat in here},
            reserved_elsewhere=set(elsewhere),
            now=float(now),
            drained=bool(drained),
        )

    async def claim(
        self,
        claims: Sequence[tuple[str, Placement]],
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
        jobs, fronts, usage = answer
        return Claimed(
            jobs=[StoredJob(job[0], as_dict(job[1])) if job else None for job in jobs],
            fronts={line: _front(flat) for line, flat in fronts},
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


def _front(answer: list[Any]) -> Front:
    flat, queued_at = answer
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return Front(
        [Ticket(int(score), int(member[:12])) for member, score in pairs], float(queued_at)
    )


def _usage(answer: list[Any]) -> Usage:
    gpus, plain = (
        {owner: Meter(held, float(seconds)) for owner, held, seconds in meters}
        for meters in answer[:2]
    )
    return Usage(gpus, plain, float(answer[2]))
