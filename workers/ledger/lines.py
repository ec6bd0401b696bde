"""The waiting lines, as a scheduler reads them and claims from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from broker.store.job_record import JobRecord
from broker.store.keys import ORDER_DIGITS
from broker.store.secret_refs import SecretRef, read_secret_refs
from workers.ledger.attempts import PlacementRecord
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.ledger.teams import TeamClaim, TeamLedger, teams_update
from workers.placement.fit import FitResult
from workers.queueing.owner_queue import LineHead, SortKey
from workers.queueing.shares import Meter, UsageUpdate

_LINES_AT_ONCE = 200
# Release 1's workers do not list whose usage they have changed.
_COMPLETE_USAGE_SECONDS = 4.0

Declined = Literal["empty", "command", "limit", "elsewhere"]
"""Why a claim got no job: the line has run out, a cancel or a secret of its owner's must go first,
a limit or a team's rule is in the way, or another context should have the job."""


@dataclass(frozen=True)
class LineChanges:
    """The lines that have gained jobs, and what else a scheduler must know of Redis."""

    changed: list[tuple[str, str, LineHead]]
    """Each line's id, its owner and its head."""
    emptied: list[str]
    complete: bool
    usage: UsageUpdate
    new_secrets: list[str] | None
    """The owners whose secrets have changed. None stands for all owners."""
    reserved_here: dict[str, LineHead]
    reserved_elsewhere: set[str]
    drained: bool


class Claim(NamedTuple):
    """A request for the first job of a line."""

    line: str
    placement: PlacementRecord
    defer_before: int | None = None
    """The claim yields to another context that has room for an option before this one."""
    contexts: Sequence[str] | None = None
    """The only contexts that the line may use."""
    team: TeamClaim | None = None
    awaits_verdicts: bool = True
    """Whether it also yields to a context that has yet to say if it has room."""


@dataclass(frozen=True)
class Claimed:
    """The jobs that a scheduler has claimed, and the lines as they then stand."""

    jobs: list[JobRecord | Declined]
    heads: dict[str, LineHead]
    usage: UsageUpdate


class LineLedger:
    """Reads the lines and claims their jobs for one context, under its lease.

    It remembers how far it has read, so each answer holds only what is new.
    """

    def __init__(self, scripts: Scripts) -> None:
        self.teams = TeamLedger(scripts)
        self._scripts = scripts
        self._teams_since: str | None = None
        self._last_change = "0"
        self._last_emptied: str | None = None
        self._secrets_version: list[int] | None = None
        self._usage_read = 0.0
        self._usage_completed = -math.inf

    def follow_teams(self, *, wanted: bool) -> None:
        """If so, each usage includes the teams', and the next one every owner's decayed use."""
        self._teams_since = "all" if wanted else None

    async def changes(self) -> LineChanges:
        all_usage = self._usage_read >= self._usage_completed + _COMPLETE_USAGE_SECONDS
        answer = await self._scripts.run(
            "lines_changed",
            since=self._last_change,
            emptied_since=self._last_emptied,
            most=_LINES_AT_ONCE,
            secrets=self._secrets_version,
            usage_since=None if all_usage else f"{self._usage_read:.6f}",
            teams=self._teams_since,
        )
        lines, emptied, self._last_emptied, complete, usage, *answer = answer
        version, owners, here, elsewhere, drained, teams = answer
        known, self._secrets_version = self._secrets_version, version
        self._last_change = lines[-1][1] if lines else self._last_change
        return LineChanges(
            changed=[(line, head[2], _head(head)) for line, _, head in lines],
            emptied=emptied,
            complete=bool(complete),
            usage=self._usage(usage, teams, complete=all_usage),
            new_secrets=owners if known and known[1] == version[1] else None,
            reserved_here={line: _head(head) for line, head in here},
            reserved_elsewhere=set(elsewhere),
            drained=bool(drained),
        )

    async def describe(
        self, lines: Sequence[str], secrets_of: str | None = None
    ) -> tuple[list[str], list[SecretRef]]:
        """The descriptions of the first of these lines, and that owner's secrets.

        A line that has run out has an empty description.
        """
        texts, secrets = await self._scripts.run(
            "lines_describe", lines=lines, secrets_of=secrets_of
        )
        return texts, read_secret_refs(as_dict(secrets))

    async def claim(
        self,
        claims: Sequence[Claim],
        max_gpus: Mapping[str, int] | None = None,
        admins: Iterable[str] = (),
    ) -> Claimed | None:
        """None if a command that may concern any job has to go first, or if `changes` is due."""
        answer = await self._scripts.run(
            "lines_claim",
            claims=[_as_input(each) for each in claims],
            secrets=self._secrets_version or (0, 0),
            max_gpus=max_gpus or {},
            admins=dict.fromkeys(admins, True),
            usage_since=f"{self._usage_read:.6f}",
            teams=self._teams_since,
        )
        if not answer:
            return None
        jobs, heads, usage, teams = answer
        return Claimed(
            jobs=[_claimed(each) for each in jobs],
            heads={line: _head(head) for line, head in heads},
            usage=self._usage(usage, teams, complete=False),
        )

    async def reserve(self, lines: Iterable[str]) -> None:
        """Replaces this context's reservations. The next `changes` show which it got."""
        await self._scripts.run("lines_reserve", lines=list(lines))

    async def set_verdict(
        self, line: str, result: FitResult, option: int = 0
    ) -> Literal["kept", "more", "gone"]:
        """`option` is the first that has room, if any has."""
        verdict = result._asdict() | {"lease": self._scripts.token}
        text = as_json(verdict | {"option": option} if option else verdict)
        return await self._scripts.run("line_set_verdict", line=line, verdict=text)  # type: ignore[no-any-return]

    def _usage(self, answer: list[Any], teams: list[Any], *, complete: bool) -> UsageUpdate:
        gpus, plain = (
            {owner: Meter(held, float(seconds)) for owner, held, seconds in meters}
            for meters in answer[:2]
        )
        self._usage_read = float(answer[3])
        if complete:
            self._usage_completed = self._usage_read
        if teams:
            self._teams_since = answer[3]
        typical_run = float(answer[2])
        return UsageUpdate(
            gpus, plain, typical_run, self._usage_read, complete, teams_update(teams)
        )


def _as_input(claim: Claim) -> dict[str, object]:
    fields = claim._asdict() | {"placement": claim.placement.as_json(), "team": None}
    fields |= claim.team.as_input() if claim.team else {}
    return {name: value for name, value in fields.items() if value is not None}


def _claimed(answer: Any) -> JobRecord | Declined:
    return JobRecord.parse(answer[0], as_dict(answer[1])) if isinstance(answer, list) else answer


def _head(answer: list[Any]) -> LineHead:
    flat, queued_at, _ = answer
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return LineHead(
        [SortKey(int(score), int(member[:ORDER_DIGITS])) for member, score in pairs],
        float(queued_at),
    )
