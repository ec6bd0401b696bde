"""Finds a job by its name. Names have no index, so the search is bounded."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from broker.errors import InvalidInput, NotFound
from broker.model.records import STATES
from broker.query.inbox import Inbox
from broker.store.connection import Connection
from broker.store.job_record import JobRecord

MAX_SEARCHED = 10_000
MAX_SEARCHED_SUBMITTED = 2_000
MAX_SEARCHED_COMMANDS = 200
MAX_LISTED = 10


class Candidate(NamedTuple):
    """A job that has the name."""

    id: str
    owner: str
    state: str
    params: dict[str, str]

    def __str__(self) -> str:
        params = " ".join(map("=".join, self.params.items()))
        return f"  {self.id}  {self.owner}  {self.state}  {params[:50]}".rstrip()


class NameSearch:
    """One search, on behalf of `owner`."""

    def __init__(self, connection: Connection, inbox: Inbox, owner: str, name: str) -> None:
        self._connection = connection
        self._keys = connection.keys
        self._inbox = inbox
        self._owner = owner
        self._name = name
        self._is_whole = True

    async def id(self, *, any_owner: bool) -> str:
        """The owner's job of that name. With `any_owner`, another's if the owner has none."""
        # The inbox first, so that a job that is admitted meanwhile is not missed.
        submitted = await self._submitted()
        found = [each for each in submitted if each.owner == self._owner]
        found += await self._admitted([self._owner])
        if not found:
            others = set(await self._connection.one("SMEMBERS", self._keys.owners)) - {self._owner}
            found = submitted + await self._admitted(others)
        found = list({each.id: each for each in found}.values())
        if not found:
            where = "" if self._is_whole else " Only the newest jobs are searched by name."
            raise NotFound(f"Job {self._name[:80]!r} not found.{where} See `broker jobs`.")
        if found[0].owner != self._owner and not any_owner:
            problem = f"No job of {self._owner} is named {self._name!r}. To act on another owner's"
            raise NotFound("\n".join([f"{problem} job, give its id:", *_listed(found)]))
        if len(found) > 1:
            problem = f"Several jobs are named {self._name!r}. Give the id of one:"
            raise InvalidInput([problem, *_listed(found)])
        return found[0].id

    async def _submitted(self) -> list[Candidate]:
        found, searched = [], 0
        newest = await self._connection.one(
            "ZREVRANGE", self._keys.commands, 0, MAX_SEARCHED_COMMANDS - 1
        )
        self._is_whole = len(newest) < MAX_SEARCHED_COMMANDS
        for command in newest:
            if searched >= MAX_SEARCHED_SUBMITTED:
                self._is_whole = False
                break
            async for page in self._inbox.pages([command]):
                searched += len(page)
                found += [
                    Candidate(each.entry.id, each.owner, "submitted", each.entry.params)
                    for each in reversed(page)
                    if each.entry.name == self._name
                ]
        return found

    async def _admitted(self, owners: Collection[str]) -> list[Candidate]:
        keys, many = self._keys, self._connection.many
        indexes = [keys.by_state(state, owner) for owner in owners for state in STATES[1:]]
        sizes = await many(("ZCARD", index) for index in indexes)
        depth = search_depth(sizes, MAX_SEARCHED)
        self._is_whole &= depth >= max(sizes, default=0)
        # In one transaction, or a job that moves between two indexes could be in neither.
        slices = await many((("ZREVRANGE", each, 0, depth - 1) for each in indexes), atomic=True)
        ids = [job_id for each in slices for job_id in each]
        abouts = await many(("HGET", keys.job(job_id), "about") for job_id in ids)
        named = [
            job_id
            for job_id, about in zip(ids, abouts, strict=True)
            if about and JobRecord.name_in(about) == self._name
        ]
        hashes = await many(("HGETALL", keys.job(job_id)) for job_id in named)
        jobs = [JobRecord.parse(id, each) for id, each in zip(named, hashes, strict=True) if each]
        jobs.sort(key=lambda job: (not job.active, -job.order))
        return [Candidate(job.id, job.owner, job.state, job.params) for job in jobs]


def search_depth(sizes: Sequence[int], limit: int) -> int:
    """How much of each index to read for `limit` in all. So a long queue hides no running job."""
    left = limit
    for place, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - place)):
            return max(share, 1)
        left -= size
    return limit


def _listed(found: Sequence[Candidate]) -> list[str]:
    more = len(found) - MAX_LISTED
    return [*map(str, found[:MAX_LISTED]), *([f"  and {more:,} more"] if more > 0 else [])]
