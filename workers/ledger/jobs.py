"""Admitting jobs to the ledger, and the changes that their owners ask for. No lease is needed."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from broker.errors import NotFound, Refused
from broker.model.batches import BatchJob, SharedSpec
from broker.model.commands import Command
from broker.model.identity import digest
from broker.model.job import JobSpec, shape_fields
from broker.model.options import contexts_of
from broker.model.reasons import Reason
from broker.model.secrets import launch_secret_name
from broker.store.keys import ARQ_PAYLOAD, FORMAT
from workers.ledger.attempts import ending_of
from workers.ledger.command_log import about_job, dedup_key
from workers.ledger.scripts import Scripts, as_json
from workers.ledger.uploads import UploadLedger
from workers.outcomes.outcome import Outcome
from workers.time_slices import take_turn

# Few enough that one script holds Redis for some milliseconds only.
_ADMITTED_AT_ONCE = 260
_CHANGED_AT_ONCE = 100
_NO_UPLOAD = (
    Reason.UPLOAD_MISSING,
    "its files are another owner's, are no longer kept, or were not encrypted for any context "
    "that it may use. Submit it again from the files",
)


class JobsRequest(NamedTuple):
    """Who asks for a change to which jobs, and which other owners' jobs they may change."""

    owner: str
    ids: Sequence[str]
    may_act_for: Callable[[str], bool] = lambda _: False
    others_submitted: Collection[str] = ()
    """Those of `ids` that the launch of an owner out of their reach seems to carry."""
    on_accepted: Callable[[list[str]], None] | None = None
    """Is given the jobs that exist, once it is known that the request may change them."""


class Arrival(NamedTuple):
    """A job to admit. With a `refusal`, a reason and a message, it is recorded as rejected."""

    entry: BatchJob
    digest: str
    refusal: tuple[str, str] | None = None


class JobLedger:
    """Admits jobs, and changes them on request."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._uploads = UploadLedger(scripts)

    async def admit(
        self, command: Command, arrivals: Sequence[Arrival], max_queued: int | None = None
    ) -> list[str]:
        """Returns the ids that were left out because their key belongs to another spec."""
        conflicts: list[str] = []
        readable_in, refusals = await self._check_uploads(command.owner, arrivals)
        if refusals:
            arrivals = [
                each._replace(refusal=each.refusal or refusals.get(each.entry.shared))
                for each in arrivals
            ]
        for step in _in_steps(arrivals):
            await take_turn(command.owner)
            shared: dict[SharedSpec, int] = {}
            jobs = [
                _job(command, each, shared.setdefault(each.entry.shared, len(shared)))
                for each in step
            ]
            conflicts += await self._scripts.run(
                "jobs_admit",
                command=dedup_key(command),
                owner=command.owner,
                format=FORMAT,
                max_queued=max_queued,
                shared=[_shared(command, each, readable_in.get(each)) for each in shared],
                jobs=jobs,
            )
        return conflicts

    async def _check_uploads(
        self, owner: str, arrivals: Sequence[Arrival]
    ) -> tuple[dict[SharedSpec, list[str]], dict[SharedSpec, tuple[str, str]]]:
        """For each spec with uploads: its contexts that can decrypt them, and any refusal."""
        readable_in, refusals = {}, {}
        for shared in {each.entry.shared for each in arrivals if each.entry.shared.uploads}:
            uploads = [each.upload for each in shared.uploads]
            holders = await self._uploads.contexts_for(owner, uploads)
            readable_in[shared] = sorted(
                holders.intersection(contexts_of(shared.spec.resources) or holders)
            )
            if refusal := await self._uploads.refusal(owner, uploads):
                refusals[shared] = refusal
            elif not readable_in[shared]:
                refusals[shared] = _NO_UPLOAD
        return readable_in, refusals

    async def cancel(self, request: JobsRequest) -> None:
        async for ids in self._pages(request):
            await self._change("jobs_cancel", request, ids)

    async def reprioritize(self, request: JobsRequest, priority: int) -> None:
        async for ids in self._pages(request):
            await self._change("jobs_reprioritize", request, ids, priority=str(priority))

    async def hold(self, request: JobsRequest, *, release: bool) -> None:
        async for ids in self._pages(request):
            await self._change("jobs_hold", request, ids, release=release)

    async def set_cap(self, owner: str, group: str, limit: int) -> None:
        status = "more"
        while status == "more":
            status = await self._scripts.run("group_set_cap", owner=owner, group=group, limit=limit)
        if status == "unknown":
            raise NotFound(f"The group {group!r} has no jobs.")

    async def abandon(self, request: JobsRequest) -> None:
        """Gives up the attempts of those jobs whose context is silent."""
        message = f"{request.owner} gave up on the attempt while its context was silent"
        outcome = Outcome("abandoned", Reason.REQUEUED, message)
        async for ids in self._pages(request):
            while ids:
                jobs = await self._scripts.read_jobs(ids)
                # An abandoned attempt spends no retries, so the job's spec does not matter.
                endings = {job.id: ending_of(job, JobSpec(), outcome) for job in jobs if job.active}
                ids = await self._change("attempt_abandon", request, ids, endings=endings)

    async def _pages(self, request: JobsRequest) -> AsyncIterator[list[str]]:
        """The jobs that exist. A request that names another owner's job changes nothing."""
        ids = list(dict.fromkeys(request.ids))
        missing, others = await self._scripts.run("jobs_check", owner=request.owner, ids=ids)
        foreign = [job_id for job_id, owner in others if not request.may_act_for(owner)]
        foreign += [each for each in missing if each in request.others_submitted]
        if foreign:
            raise Refused(f"Job {foreign[0]} does not belong to {request.owner}.")
        absent = set(missing)
        found = [each for each in ids if each not in absent]
        if found and request.on_accepted:
            request.on_accepted(found)
        for start in range(0, len(found), _CHANGED_AT_ONCE):
            yield found[start : start + _CHANGED_AT_ONCE]
        if missing:
            others = " The other jobs were handled." if found else ""
            raise NotFound(f"Job {', '.join(missing[:5])} not found.{others}")

    async def _change(
        self, script: str, request: JobsRequest, ids: list[str], **more: object
    ) -> list[str]:
        """Returns the ids that the script wants to be given again."""
        again: list[str] = []
        while ids:
            count, *outdated = await self._scripts.run(script, owner=request.owner, ids=ids, **more)
            ids, again = ids[count:], again + outdated
        return again

    async def launches_of(self, ids: Sequence[str]) -> AsyncIterator[tuple[bytes, list[str]]]:
        """Each waiting command that carries some of these jobs, as arq stores it, and those ids."""
        carried: dict[str, list[str]] = {}
        entries = await self._scripts.read("HMGET", self._keys.inbox, *ids)
        for job_id, entry in zip(ids, entries, strict=True):
            if entry:
                carried.setdefault(entry.partition(" ")[0], []).append(job_id)
        for arq_id in sorted(carried):
            # Unlike GET, MGET does not fail on a key of another type, which would block the queue.
            [payload] = await self._scripts.read("MGET", ARQ_PAYLOAD + arq_id)
            if payload:
                yield payload.encode(), carried[arq_id]


def _in_steps(arrivals: Sequence[Arrival]) -> Iterator[Sequence[Arrival]]:
    start, work = 0, 0.0
    last = None
    for end, arrival in enumerate(arrivals, 1):
        entry = arrival.entry
        work += 1 + (len(entry.after_ids) + len(entry.shared.uploads)) / 10
        if entry.shared is not last:
            work += len(entry.shared.json) / 2000
            last = entry.shared
        if work >= _ADMITTED_AT_ONCE or end == len(arrivals):
            yield arrivals[start:end]
            start, work = end, 0


def _job(command: Command, arrival: Arrival, shared: int) -> tuple[object, ...]:
    entry = arrival.entry
    spec = entry.shared.spec
    about = about_job(command, entry.name, entry.key, spec.group, spec.tags)
    fields = (("params", entry.params), ("envs", entry.envs), ("after", entry.after))
    own = {name: value for name, value in fields if value}
    job = (entry.id, about, as_json(own), shared, arrival.digest)
    more: dict[str, object] = {}
    if arrival.refusal:
        more["reason"], more["message"] = arrival.refusal
    if entry.after_ids:
        more["after"] = entry.after_ids
        more["named"] = set(entry.after_ids) != set(entry.after)
    return (*job, more) if more else job


def _shared(
    command: Command, shared: SharedSpec, readable_in: list[str] | None
) -> dict[str, object]:
    owner, spec = command.owner, shared.spec
    secret = [launch_secret_name(command.id)] if spec.secret_envs else []
    shape: dict[str, object] = {
        "owner": owner,
        "spec": shape_fields(spec),
    }
    if contexts := contexts_of(spec.resources):
        shape["contexts"] = contexts
    if readable_in:
        shape["files_for"] = readable_in
    if secret:
        shape["launch_secret"] = secret[0]
    described = {
        "spec": digest([owner, *secret, shared.fields, *(readable_in or ())]),
        "json": shared.json.decode(),
        "line": digest(shape),
        "shape": as_json(shape),
        "group": spec.group,
        "priority": spec.priority or None,
        "queue_timeout": spec.queue_timeout,
        "when": None if spec.when == "success" else spec.when,
        "tags": [f"{name}={value}" for name, value in spec.tags.items()] or None,
        "max_parallel": spec.max_parallel,
        "uploads": [each.upload for each in shared.uploads] or None,
    }
    return {name: value for name, value in described.items() if value is not None}
