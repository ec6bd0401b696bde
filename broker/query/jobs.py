"""Reads jobs by id."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import orjson

from broker.errors import BrokerError, InvalidInput, NotFound, refusal
from broker.model.artifacts import artifacts_in
from broker.model.identity import ID_LENGTH, MIN_ID_PREFIX
from broker.model.records import END_STATES, Event, Job, JobDetails, Obstacle, Output
from broker.query.inbox import Inbox
from broker.query.names import NameSearch
from broker.query.obstacles import obstacles_of, place_in_line, summary, while_full, while_held
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts
from broker.store.job_record import BRIEF, JobRecord
from broker.types import Json

_PAGE = 500
_START_OF_ID = re.compile(f"[0-9a-f]{{1,{ID_LENGTH}}}")
_SHOWN = [name for name in Job.model_fields if name != "stale"]


class JobReader:
    """Reads jobs from the ledger, or from the launch commands that no worker has taken yet."""

    def __init__(self, connection: Connection, owner: str = "") -> None:
        """Among the jobs that have one name, those of `owner` come first."""
        self._owner = owner
        self._connection = connection
        self._keys = connection.keys
        self.inbox = Inbox(connection)

    async def read(self, ids: Sequence[str]) -> dict[str, Job]:
        """The jobs by id. A job that does not exist is left out."""
        jobs = {job.id: job for job in await self.present(await self.stored(ids))}
        if missing := [job_id for job_id in ids if job_id not in jobs]:
            jobs |= {id: each.job() for id, each in (await self.inbox.find(missing)).items()}
            # A worker may have moved a job from the inbox to the ledger between the two reads.
            moved = await self.stored([job_id for job_id in missing if job_id not in jobs])
            jobs |= {job.id: job for job in await self.present(moved)}
        return jobs

    async def require(self, ids: Sequence[str]) -> list[Job]:
        jobs: dict[str, Job] = {}
        for start in range(0, len(ids), _PAGE):
            jobs |= await self.read(ids[start : start + _PAGE])
        for job_id in ids:
            if job_id not in jobs:
                raise await self._not_found_error(job_id)
        return [jobs[job_id] for job_id in ids]

    async def first_unended(self, ids: Iterable[str]) -> str | None:
        """It reads states alone, which is far quicker than reading jobs."""
        rest = iter(ids)
        while page := list(islice(rest, _PAGE)):
            states = await self._connection.many(
                ("HGET", self._keys.job(each), "state") for each in page
            )
            for job_id, state in zip(page, states, strict=True):
                # A job with no state is in the inbox, or does not exist.
                if state not in END_STATES and not (await self.require([job_id]))[0].ended:
                    return job_id
        return None

    async def stored(self, ids: Sequence[str]) -> list[JobRecord]:
        hashes = await self._connection.many(("HGETALL", self._keys.job(each)) for each in ids)
        return [JobRecord.parse(id, each) for id, each in zip(ids, hashes, strict=True) if each]

    async def briefly(self, ids: Sequence[str]) -> list[JobRecord]:
        """Quicker than `stored`. A record has only its names, params, state, times and result."""
        rows = await self._connection.many(("HMGET", self._keys.job(id), *BRIEF) for id in ids)
        return [
            JobRecord.parse(id, {name: each for name, each in zip(BRIEF, row, strict=True) if each})
            for id, row in zip(ids, rows, strict=True)
            if any(row)
        ]

    async def shapes(self, jobs: Iterable[JobRecord]) -> dict[str, Json]:
        """By `spec_id`: the `spec` of the job's shape, and the `contexts` that it is kept to."""
        ids = list({job.spec_id for job in jobs})
        texts = await self._connection.one("HMGET", self._keys.shapes, *ids) if ids else []
        return {id: orjson.loads(text or "{}") for id, text in zip(ids, texts, strict=True)}

    async def present(self, stored: Sequence[JobRecord]) -> list[Job]:
        """Adds what is worked out on reading: why a job waits, and whether it is stale."""
        live = any(job.state == "queued" or job.active for job in stored)
        contexts = await read_contexts(self._connection) if live else {}
        lines = {job.line for job in stored if job.in_line}
        causes = {line: summary(found) for line, found in await self._obstacles(lines, contexts)}
        jobs = []
        for job in stored:
            values = {name: getattr(job, name) for name in _SHOWN}
            if job.state == "queued":
                values |= causes[job.line] if job.in_line else while_held(job)
            elif job.active:
                context = contexts.get(values["context"])
                values["stale"] = context is None or not context.ready
                values |= while_full([context] if context else [])
            jobs.append(Job.model_validate(values))
        return jobs

    async def details(self, job_id: str) -> JobDetails:
        waiting = (await self.inbox.find([job_id])).get(job_id)
        found = await self.stored([job_id])
        if not found:
            if waiting is None:
                raise await self._not_found_error(job_id)
            cause = while_full((await read_contexts(self._connection)).values())
            return JobDetails(**dict(waiting.job()) | cause, spec=waiting.entry.as_dict())
        [stored], [job] = found, await self.present(found)
        shared = await self._connection.one("HGET", self._keys.specs, stored.spec_id)
        obstacles: list[Obstacle] = []
        place = None
        if stored.in_line:
            contexts = await read_contexts(self._connection)
            [(_, obstacles)] = await self._obstacles([stored.line], contexts)
            place = await place_in_line(self._connection, stored)
        return JobDetails(
            **dict(job),
            spec=stored.spec(orjson.loads(shared or "{}")),
            attempts=[dict(each) for each in stored.attempts],
            timeline=await self.timeline(stored),
            obstacles=obstacles,
            place=place,
            endpoints=stored.endpoints,
            outputs=(await self.outputs([job_id]))[0] if stored.attempt else [],
        )

    async def outputs(self, ids: Sequence[str]) -> list[list[Output]]:
        """Those that are kept of each job."""
        hashes = await self._connection.many(("HGETALL", self._keys.artifacts(id)) for id in ids)
        return [
            [
                Output(name=each.output.path, size=each.size, rank=each.output.rank)
                for each in artifacts_in(fields)
                if each.output
            ]
            for fields in hashes
        ]

    async def timeline(self, job: JobRecord) -> list[Event]:
        """The job's events, as far as they are retained."""
        ids = job.event_ids
        entries = await self._connection.many(("XRANGE", self._keys.events, id, id) for id in ids)
        return [Event.model_validate_json(each[0][1]["event"]) for each in entries if each]

    async def resolve(self, text: str, *, any_owner: bool = True) -> str:
        """The id that starts with `text`, or else that of the only job with this name."""
        if not isinstance(text, str):
            raise InvalidInput(f"A job's id is text, as in job.id, not {type(text).__name__}.")
        start = text.strip().lower()
        by_name = NameSearch(self._connection, self.inbox, self._owner, text)
        if not _START_OF_ID.fullmatch(start):
            return await by_name.id(any_owner=any_owner)
        if len(start) == ID_LENGTH:
            return start
        if len(start) < MIN_ID_PREFIX:
            with suppress(NotFound):
                return await by_name.id(any_owner=any_owner)
            raise InvalidInput(f"Give at least {MIN_ID_PREFIX} characters of a job's id.")
        ids = await self.inbox.ids_starting(start)
        bucket = await self._connection.one("SMEMBERS", self._keys.ids(start))
        matches = sorted(ids | {each for each in bucket if each.startswith(start)})
        if not matches:
            with suppress(NotFound):
                return await by_name.id(any_owner=any_owner)
            raise NotFound(f"Job {start} not found.")
        if len(matches) > 1:
            raise InvalidInput(
                f"There are several ids that start with {start}, such as "
                f"{' and '.join(matches[:2])}. Give more characters."
            )
        return str(matches[0])

    async def _not_found_error(self, job_id: str) -> BrokerError:
        if reply := await self.inbox.refusal(job_id):
            message = f"The command that carried job {job_id} was refused: {reply['refused']}"
            return refusal(reply.get("reason"), message)
        return NotFound(f"Job {job_id} not found.")

    async def _obstacles(
        self, lines: Iterable[str], contexts: dict[str, ContextRecord]
    ) -> list[tuple[str, list[Obstacle]]]:
        ids = list(lines)
        if not ids:
            return []
        described, *verdicts = await self._connection.many(
            [("HMGET", self._keys.lines, *ids)]
            + [("HGETALL", self._keys.verdicts(id)) for id in ids]
        )
        return [
            (line, obstacles_of(orjson.loads(about or "{}").get("contexts"), recorded, contexts))
            for line, about, recorded in zip(ids, described, verdicts, strict=True)
        ]
