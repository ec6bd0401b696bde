"""Batches jobs into launch commands, and unpacks them. What a sweep shares is sent once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import orjson

from broker.errors import InvalidInput
from broker.model.commands import JobPart, Launch, new_command_id
from broker.model.identity import digest, is_job_id, keyed_id, unkeyed_id
from broker.model.job import MAX_JOB_BYTES, JobSpec, mounted_places, uploads_of
from broker.model.targets import target_of
from broker.model.uploads import Upload, local_path

_MAX_BATCH_JOBS = 1000
_MAX_BATCH_BYTES = 1024 * 1024

_LOCAL = "is a local path, which the sender replaces with an upload"
_OWN = {"name", "key", "params", "envs", "after", "after_ids", "nonce"}
_common = attrgetter(*(name for name in JobSpec.model_fields if name not in _OWN))


class SharedSpec:
    """The fields that several jobs have in common. Its `envs` are defaults for the jobs' own."""

    def __init__(self, spec: JobSpec) -> None:
        self.spec = spec
        self.fields = spec.model_dump(mode="json", exclude=_OWN, exclude_defaults=True)
        self.uploads = uploads_of(spec)
        self.digest_without_envs = digest(self.fields)
        if spec.envs:
            self.fields["envs"] = spec.envs
        self.json = orjson.dumps(self.fields, option=orjson.OPT_SORT_KEYS)


@dataclass(slots=True)
class BatchJob:
    """One job of a batch: its id, its own fields, and the spec that it shares."""

    id: str
    shared: SharedSpec
    name: str | None
    key: str | None
    params: dict[str, str]
    envs: dict[str, str]
    after: tuple[str, ...] = ()
    after_ids: Sequence[str] = ()

    def digest(self) -> str:
        """Shows whether a key is being used for another spec, however the job was batched."""
        if self.key is None:
            return ""
        envs = self.shared.spec.envs | self.envs
        return digest([self.shared.digest_without_envs, self.name, envs, *self.after])

    def own(self) -> dict[str, Any]:
        fields = {"name": self.name, "key": self.key, "params": self.params, "envs": self.envs}
        own = {name: value for name, value in fields.items() if value}
        return own | {"after": list(self.after)} if self.after else own

    def as_dict(self) -> dict[str, Any]:
        return whole_job(self.shared.fields, self.own())


def whole_job(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Joins a shared spec and a job's own fields, in the format of a job file."""
    job = shared | {name: own[name] for name in ("name", "key", "params", "after") if own.get(name)}
    if own.get("envs"):
        job["envs"] = shared.get("envs", {}) | own["envs"]
    return {name: job[name] for name in JobSpec.model_fields if name in job}


class Batch:
    """The jobs of one launch command."""

    def __init__(self, owner: str, command_id: str | None = None) -> None:
        self.owner = owner
        self.command_id = command_id or new_command_id()
        self.entries: list[BatchJob] = []
        self._parts: list[bytes] = []
        self._shared: dict[object, tuple[int, SharedSpec]] = {}
        self._last: tuple[object, tuple[int, SharedSpec]] | None = None
        self._size = 0

    @property
    def full(self) -> bool:
        return len(self.entries) >= _MAX_BATCH_JOBS or self._size >= _MAX_BATCH_BYTES

    def add(self, spec: JobSpec, nonce: str | None = None) -> BatchJob:
        index, shared = self._share(spec)
        defaults = shared.spec.envs
        envs = {name: value for name, value in spec.envs.items() if defaults[name] != value}
        return self._append(index, shared, spec, envs, nonce)

    def shared(self) -> list[SharedSpec]:
        return [each for _, each in self._shared.values()]

    def body(self) -> str:
        shared = b",".join(each.json for each in self.shared())
        return (b'{"shared":[%b],"jobs":[%b]}' % (shared, b",".join(self._parts))).decode()

    def unpack(self, launch: Launch) -> Iterator[BatchJob]:
        """The ids are worked out afresh: a command does not carry them."""
        return filter(None, self.unpack_in_steps(launch))

    def unpack_in_steps(self, launch: Launch) -> Iterator[BatchJob | None]:
        """None is a pause between two shared specs."""
        shared = []
        for spec in launch.shared:
            shared.append(SharedSpec(spec))
            yield None
        specs = [*launch.shared, *(job for job in launch.jobs if isinstance(job, JobSpec))]
        if any(value is not None for spec in specs for value in spec.secret_envs.values()):
            raise InvalidInput("secret_envs: give null for each, and seal the values in secret_put")
        if any(each.spec.name or each.spec.key or each.spec.params for each in shared):
            raise InvalidInput("shared: name, key and params belong to each job")
        for each in shared:
            if each.spec.after:
                raise InvalidInput("shared: after belongs to each job")
            self._require_runnable(each.spec)
        for position, job in enumerate(launch.jobs):
            try:
                if not isinstance(job, JobPart):
                    entry = self.add(job, job.nonce)
                elif job.shared < len(shared):
                    entry = self._append(job.shared, shared[job.shared], job, job.envs, job.nonce)
                else:
                    raise InvalidInput("`shared` has no such index")
                entry.after_ids = list(dict.fromkeys(job.after_ids or job.after))
                if entry.id in entry.after_ids or not all(map(is_job_id, entry.after_ids)):
                    raise InvalidInput("after: give the ids of other jobs, here or in after_ids")
            except InvalidInput as error:
                raise InvalidInput(f"jobs[{position}]: {error}") from None
            yield entry

    def _require_runnable(self, spec: JobSpec) -> None:
        if spec.matrix:
            raise InvalidInput("matrix: the sender expands it, into one job for each combination")
        if spec.max_parallel and not spec.group:
            raise InvalidInput("max_parallel: needs a group, whose jobs it counts")
        require_uploaded(spec)

    def _share(self, spec: JobSpec) -> tuple[int, SharedSpec]:
        # Most jobs are like the one before, and comparing is far quicker than serialising.
        common = (_common(spec), spec.envs.keys())
        if self._last is None or self._last[0] != common:
            shared = SharedSpec(spec)
            kind = (shared.digest_without_envs, frozenset(spec.envs))
            if kind not in self._shared:
                self._require_runnable(spec)
                self._shared[kind] = (len(self._shared), shared)
                self._size += len(shared.json)
            self._last = (common, self._shared[kind])
        return self._last[1]

    def _append(
        self,
        index: int,
        shared: SharedSpec,
        job: JobSpec | JobPart,
        envs: dict[str, str],
        nonce: str | None,
    ) -> BatchJob:
        if job.key is not None:
            job_id = keyed_id(self.owner, job.key, job.params)
        else:
            job_id = unkeyed_id(self.owner, nonce or f"{self.command_id}-{len(self.entries)}")
        entry = BatchJob(job_id, shared, job.name, job.key, job.params, envs, job.after)
        own = entry.own()
        own["shared"] = index
        if nonce:
            own["nonce"] = nonce
        part = orjson.dumps(own)
        if len(part) + len(shared.json) > MAX_JOB_BYTES:
            check_size(entry.as_dict())
        self.entries.append(entry)
        self._parts.append(part)
        self._size += len(part)
        return entry


def check_size(job: dict[str, Any]) -> None:
    size = len(orjson.dumps(job))
    if size > MAX_JOB_BYTES:
        raise InvalidInput(
            f"the job takes {size:,} bytes, and the limit is {MAX_JOB_BYTES:,}. "
            "Keep long scripts and data in the image or in files"
        )


def require_uploaded(spec: JobSpec) -> None:
    """Checks that uploads have replaced the job's local paths, and that no two collide."""
    if isinstance(spec.workdir, str):
        raise InvalidInput(f"workdir: {_LOCAL}")
    if isinstance(spec.workdir, Upload) and spec.workdir.file:
        raise InvalidInput("workdir: must be a folder")
    taken = mounted_places(spec)
    for path, source in spec.file_mounts.items():
        try:
            if local_path(source):
                raise ValueError(_LOCAL)
            if isinstance(source, Upload):
                target = target_of(path)
                if source.file and not target.parts:
                    raise ValueError("a file cannot take this folder's place")
                if target in taken:
                    raise ValueError("another entry, or a volume, leads to the same place")
                taken.add(target)
        except ValueError as error:
            raise InvalidInput(f"file_mounts.{path}: {error}") from None
