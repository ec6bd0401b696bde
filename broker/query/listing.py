"""Lists jobs through the indexes, a page at a time, in the order of their arrival."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from dataclasses import dataclass, field

from broker.errors import InvalidInput
from broker.model.problems import suggestion
from broker.model.records import STATES, Job
from broker.model.tags import has_tags
from broker.query.jobs import JobReader
from broker.query.teams import Roster, read_roster
from broker.store.connection import Connection

_PAGE = 500


@dataclass(frozen=True)
class Selector:
    """Which jobs to list. A field that is None or empty selects all."""

    owner: str | None = None
    states: Collection[str] = ()
    group: str | None = None
    context: str | None = None
    team: str | None = None
    """`Listing` checks this one, because only Redis knows the members."""
    tags: Mapping[str, str] = field(default_factory=dict)
    key: str | None = None

    def __post_init__(self) -> None:
        for state in self.states:
            if state not in STATES:
                hint = suggestion(state, STATES) or f". The states are {', '.join(STATES)}."
                raise InvalidInput(f"There is no state {state!r}{hint}")

    def accepts(self, job: Job) -> bool:
        return (
            self.owner in (None, job.owner)
            and (not self.states or job.state in self.states)
            and self.group in (None, job.group)
            and self.context in (None, job.context)
            and self.key in (None, job.key)
            and (not self.tags or has_tags(job.tags, self.tags))
        )


class Listing:
    """One pass over the jobs that a selector accepts."""

    def __init__(self, connection: Connection, reader: JobReader, selector: Selector) -> None:
        self._connection = connection
        self._keys = connection.keys
        self._reader = reader
        self._selector = selector
        self._cursor = 0
        self._roster = Roster({})

    async def oldest_first(self) -> AsyncGenerator[list[Job], None]:
        """Jobs in the ledger, then those in waiting commands. None is missed or repeated."""
        await self._find_team()
        async for page in self._ledger():
            yield page
        submitted: set[str] = set()
        async for page in self._inbox(submitted):
            yield page
        # Those that a worker took from the inbox meanwhile.
        async for page in self._ledger():
            yield [job for job in page if job.id not in submitted]

    async def newest_first(self) -> AsyncGenerator[list[Job], None]:
        await self._find_team()
        submitted: set[str] = set()
        async for page in self._inbox(submitted, backwards=True):
            yield page
        self._cursor = 2**53
        async for page in self._ledger(backwards=True):
            yield [job for job in page if job.id not in submitted]

    async def _find_team(self) -> None:
        if self._selector.team is not None:
            self._roster = await read_roster(self._connection)
            self._roster.require(self._selector.team)

    def _is_in_team(self, owner: str) -> bool:
        return self._selector.team is None or self._roster.team_of(owner) == self._selector.team

    def _accepts(self, job: Job) -> bool:
        return self._selector.accepts(job) and self._is_in_team(job.owner)

    async def _ledger(self, *, backwards: bool = False) -> AsyncIterator[list[Job]]:
        command, end = ("ZREVRANGEBYSCORE", "-inf") if backwards else ("ZRANGEBYSCORE", "+inf")
        owners: set[str] = set()
        indexes = await self.indexes(owners)
        while True:
            # In one transaction, or a job that moves between two indexes could be in neither.
            present, *slices = await self._connection.many(
                [("SMEMBERS", self._keys.owners)]
                + [
                    (command, index, f"({self._cursor}", end, "WITHSCORES", "LIMIT", 0, _PAGE)
                    for index in indexes
                ],
                atomic=True,
            )
            if not self._selector.owner and set(present) != owners:
                # A new owner's jobs are in indexes that were not read.
                owners = set(present)
                indexes = await self.indexes(owners)
                continue
            merged = sorted(
                (pair for s in slices for pair in zip(map(int, s[1::2]), s[::2], strict=True)),
                reverse=backwards,
            )[:_PAGE]
            if not merged:
                return
            self._cursor = merged[-1][0]
            stored = await self._reader.stored([job_id for _, job_id in merged])
            yield [job for job in await self._reader.present(stored) if self._accepts(job)]

    async def indexes(self, everyone: Collection[str]) -> list[str]:
        """The keys of the indexes that hold the selected jobs and the fewest others."""
        selector, keys = self._selector, self._keys
        owners = [selector.owner] if selector.owner else list(filter(self._is_in_team, everyone))
        states = {state for state in selector.states or STATES if state != "submitted"}
        candidates = [[keys.by_state(state, owner) for state in states for owner in owners]]
        if selector.group is not None:
            candidates.append([keys.by_group(selector.group)])
        if selector.context is not None:
            candidates.append([keys.by_context(selector.context)])
        candidates += ([keys.by_tag(*tag)] for tag in selector.tags.items())
        if len(candidates) == 1:
            return candidates[0]
        sizes = [
            sum(await self._connection.many(("ZCARD", key) for key in candidate))
            for candidate in candidates
        ]
        return candidates[sizes.index(min(sizes))]

    async def _inbox(self, seen: set[str], *, backwards: bool = False) -> AsyncIterator[list[Job]]:
        selector = self._selector
        if selector.context is not None or "submitted" not in (selector.states or STATES):
            return
        step = -1 if backwards else 1
        commands = await self._reader.inbox.commands()
        async for waiting in self._reader.inbox.pages(commands[::step]):
            jobs = {job.id: job for each in waiting[::step] if self._accepts(job := each.job())}
            # A command also carries jobs whose keys were known, and is admitted in steps.
            admitted = await self._connection.many(("EXISTS", self._keys.job(id)) for id in jobs)
            page = [
                job
                for job, known in zip(jobs.values(), admitted, strict=True)
                if not known and job.id not in seen
            ]
            seen.update(job.id for job in page)
            yield page
