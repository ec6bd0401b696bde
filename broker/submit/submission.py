"""Submits many jobs. All are checked before the first is sent, and memory stays bounded."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple, Self

import orjson

from broker.archive.builder import ArchiveError, UploadBuilder
from broker.errors import InvalidInput, KeyConflict
from broker.model.batches import Batch
from broker.model.commands import new_command_id
from broker.model.identity import digest
from broker.model.job import JobSpec
from broker.model.matrix import count_combinations, expand
from broker.model.options import contexts_of
from broker.model.outline import Outline
from broker.model.problems import MAX_PROBLEMS
from broker.model.records import SubmittedJob
from broker.model.secrets import content_of
from broker.model.spec_reader import SpecReader
from broker.model.uploads import Upload
from broker.model.versions import FIRST_VERSION, version_needed
from broker.query.jobs import JobReader
from broker.submit.dependencies import Dependencies
from broker.submit.duplicate_keys import DuplicateKeys
from broker.submit.outbox import Outbox
from broker.submit.secrets import SecretSender
from broker.submit.spool import LaunchCommand, Spool
from broker.submit.uploading import Uploader

JobLike = JobSpec | Mapping[str, Any]


class _LaunchSecret(NamedTuple):
    """The `secret_envs` of one command's jobs, and the contexts that those are restricted to."""

    values: Mapping[str, bytes]
    contexts: frozenset[str]


class Submission:
    """The jobs of one call to submit. Call `prepare`, then `send` or `discard`."""

    def __init__(
        self, owner: str, *, to_run: bool = True, dependencies: Dependencies | None = None
    ) -> None:
        self._owner = owner
        self._to_run = to_run
        self._spool = Spool()
        # One for all its commands, so that no job is admitted before those that it runs after.
        self._version = FIRST_VERSION
        self._dependencies = dependencies or Dependencies()
        # By command. Never in the spool, which may move to disk.
        self._secrets: dict[str, _LaunchSecret] = {}
        self._repeated: set[str] = set()
        self._own_group = ""
        self._builder = UploadBuilder(owner, dry_run=not to_run)
        self._uploads: dict[str, list[Upload]] = {}
        self._upload_contexts: set[frozenset[str]] = set()

    def prepare(self, jobs: Iterable[JobLike]) -> Self:
        """Validates the jobs, archives their local files and builds the commands."""
        for _ in self._prepare_in_steps(jobs):
            pass
        return self

    async def prepare_async(self, jobs: Iterable[JobLike]) -> Self:
        """As `prepare`, but other tasks get to run meanwhile."""
        for _ in self._prepare_in_steps(jobs):
            await asyncio.sleep(0)
        return self

    def _prepare_in_steps(self, jobs: Iterable[JobLike]) -> Iterator[None]:
        try:
            with closing(DuplicateKeys()) as keys:
                for batch in self._batches(jobs):
                    if batch is None:
                        yield
                        continue
                    ids = [entry.id for entry in batch.entries]
                    digests = [entry.digest() for entry in batch.entries]
                    keys.add(batch, digests)
                    self._dependencies.record(batch)
                    self._record_uploads(batch)
                    needed = (version_needed(each.spec) for each in batch.shared())
                    self._version = max(self._version, *needed)
                    self._spool.add(LaunchCommand(batch.command_id, batch.body(), ids, digests))
                    yield
                self._repeated = keys.repeated()
            self._spool = self._dependencies.resolve(self._spool)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        self._spool.close()
        self._builder.close()

    async def send(
        self, outbox: Outbox, reader: JobReader, secrets: SecretSender, uploader: Uploader
    ) -> AsyncGenerator[list[SubmittedJob], None]:
        """Yields each command's jobs once Redis holds it."""
        with closing(self._spool), closing(self._builder):
            await self._dependencies.require_outside_jobs(reader)
            wanted = {each.contexts for each in self._secrets.values()}
            keys = {contexts: await secrets.keys_of(contexts) for contexts in wanted}
            public_keys = await uploader.public_keys(self._upload_contexts)
            for command in self._spool if len(self._spool) > 1 or self._uploads else ():
                if any(command.digests):
                    statuses = await outbox.check(command.command_id, command.ids, command.digests)
                    _refuse_conflicts(command, statuses, bool(self._uploads))
                    if "n" not in statuses:
                        self._uploads.pop(command.command_id, None)
            seen: set[str] = set()
            for command in self._spool:
                if own := self._secrets.get(command.command_id):
                    await secrets.put_for_launch(
                        command.command_id, command.ids, own.values, keys[own.contexts]
                    )
                for upload in self._uploads.get(command.command_id, ()):
                    await uploader.send(upload, self._builder, public_keys)
                statuses = await outbox.launch(*command, self._version)
                _refuse_conflicts(command, statuses)
                jobs = self._as_submitted(command, outbox.actor)
                if "k" in statuses or self._repeated:
                    jobs = await self._with_current_states(jobs, statuses, seen, reader)
                yield jobs

    def _batches(self, jobs: Iterable[JobLike]) -> Iterator[Batch | None]:
        """None is a pause while files are archived."""
        if isinstance(jobs, JobSpec | Mapping | str):
            raise InvalidInput("submit_many takes a list of jobs. For one job, use submit.")
        problems: list[str] = []
        batch = Batch(self._owner)
        outline = Outline()
        for number, spec in outline.read_ahead(self._specs(jobs, outline, problems)):
            try:
                spec, own = self._with_group(spec), self._secret_of(spec)
                spec = yield from self._builder.with_uploads(spec)
                if own and self._secrets.get(batch.command_id, own) != own:
                    # A command has one secret.
                    yield batch
                    batch = Batch(self._owner)
                # After a problem nothing is sent, and one job of a sweep shows its mistakes.
                for each in islice(expand(spec), 1 if problems else None):
                    batch.add(each)
                    if own:
                        self._secrets[batch.command_id] = own
                    if batch.full:
                        yield batch
                        batch = Batch(self._owner)
            except InvalidInput as error:
                problems += [f"job {number}: {problem}" for problem in error.problems]
                if len(problems) >= MAX_PROBLEMS or isinstance(error, ArchiveError):
                    break
        if problems:
            raise InvalidInput(problems)
        if batch.entries:
            yield batch

    def _specs(
        self, jobs: Iterable[JobLike], outline: Outline, problems: list[str]
    ) -> Iterator[tuple[tuple[int, JobSpec], int]]:
        """The valid jobs with their numbers, and their sizes. The others add to `problems`."""
        reader = SpecReader()
        for number, job in enumerate(jobs, 1):
            try:
                spec = reader.read(job)
                count = count_combinations(spec) if spec.matrix else 1
            except InvalidInput as error:
                problems += [f"job {number}: {problem}" for problem in error.problems]
                if len(problems) >= MAX_PROBLEMS:
                    return
                continue
            try:
                outline.add(spec, count)
            except InvalidInput as error:
                raise InvalidInput([*problems, *error.problems]) from None
            yield (number, spec), len(str(spec.as_dict())) if outline.costly else 0
        if not problems:
            outline.check_after()

    def _record_uploads(self, batch: Batch) -> None:
        uploads: dict[Upload, None] = {}
        for shared in batch.shared():
            if built_here := list(filter(self._builder.key, shared.uploads)):
                uploads |= dict.fromkeys(built_here)
                self._upload_contexts.add(frozenset(contexts_of(shared.spec.resources) or ()))
        if uploads:
            self._uploads[batch.command_id] = list(uploads)

    def _with_group(self, spec: JobSpec) -> JobSpec:
        """A cap counts a group's jobs. With a key, submitting again must give the same group."""
        if spec.group or not spec.max_parallel:
            return spec
        self._own_group = self._own_group or f"sweep-{digest(spec.key or new_command_id())[:8]}"
        return spec.model_copy(update={"group": self._own_group})

    def _secret_of(self, spec: JobSpec) -> _LaunchSecret | None:
        if not (spec.secret_envs and self._to_run):
            return None
        values = {}
        for name, value in spec.secret_envs.items():
            if value is None:
                raise InvalidInput(f"secret_envs.{name}: has no value")
            values[name] = value.get_secret_value().encode(errors="surrogatepass")
        contexts = frozenset(contexts_of(spec.resources) or ())
        return _LaunchSecret(content_of("secret_envs", "env", values), contexts)

    def _as_submitted(self, command: LaunchCommand, actor: str) -> list[SubmittedJob]:
        body = orjson.loads(command.body)
        common = [
            {
                "owner": self._owner,
                "state": "submitted",
                "group": shared.get("group"),
                "priority": shared.get("priority", 0),
                **({"tags": shared["tags"]} if "tags" in shared else {}),
                **({"actor": actor} if actor != self._owner else {}),
            }
            for shared in body["shared"]
        ]
        validate = SubmittedJob.model_validate
        return [
            validate({"id": job_id, **part, **common[part["shared"]]})
            for job_id, part in zip(command.ids, body["jobs"], strict=True)
        ]

    async def _with_current_states(
        self, jobs: list[SubmittedJob], statuses: str, seen: set[str], reader: JobReader
    ) -> list[SubmittedJob]:
        known = [job.id for job, status in zip(jobs, statuses, strict=True) if status == "k"]
        stored = await reader.read(known)
        for index, job in enumerate(jobs):
            if statuses[index] == "k" or job.id in seen:
                jobs[index] = SubmittedJob(**dict(stored.get(job.id, job)) | {"new": False})
            if job.id in self._repeated:
                seen.add(job.id)
        return jobs


def check_submission(jobs: Iterable[JobLike]) -> None:
    """Raises what submitting would, as far as can be told without Redis."""
    Submission("", to_run=False).prepare(jobs).discard()


def _refuse_conflicts(command: LaunchCommand, statuses: str, has_files: bool = False) -> None:
    if "c" in statuses:
        index = statuses.index("c")
        key = orjson.loads(command.body)["jobs"][index]["key"]
        or_files = " or other files" if has_files else ""
        raise KeyConflict(
            f"KeyConflict: the key {key!r} already belongs to job {command.ids[index]}, which has "
            f"another spec{or_files}. Use a new key, or submit the job unchanged."
        )
