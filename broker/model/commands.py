"""The commands that clients send to workers. docs/protocol.md describes them too."""

import secrets
import time
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Discriminator, Field, Tag, model_validator

from broker.model.base import Input, Name, Text, VariableName, matching
from broker.model.dependencies import MAX_AFTER_ENTRIES, MAX_DEPENDENCIES
from broker.model.job import JobSpec, MaxParallel, Priority
from broker.model.secrets import LaunchSecretName, SecretKind, SecretName, is_launch_secret
from broker.model.uploads import MAX_PARTS, PART_BYTES, UploadId

VERSION = 2
"""The newest that a worker handles. `versions.py` says which one a client sends."""

MAX_COMMAND_BYTES = 4 * 1024 * 1024
MAX_REPLY_BYTES = 16 * 1024 * 1024
MAX_JOBS_PER_COMMAND = 1000
MAX_SPECS_PER_QUERY = 25

Function = Literal[
    "launch",
    "cancel",
    "reprioritize",
    "requeue",
    "hold",
    "release",
    "limit",
    "drain",
    "resume",
    "forget",
    "fit",
    "render",
    "secret_put",
    "secret_delete",
    "tunnel",
    "download",
    "upload_keys",
    "upload_part",
]

CommandId = Annotated[
    str, matching(r"^[A-Za-z0-9_.-]+$", "must be letters, digits, -, _ and . only", 100)
]
JobId = Annotated[str, matching(r"^[0-9a-f]{24}$", "a job's id is 24 hexadecimal digits")]
Revision = Annotated[int, Field(gt=0, lt=2**53)]


class Command(Input):
    """The one argument of every arq job."""

    model_config = ConfigDict(strict=True)

    version: Literal[1, 2]
    id: CommandId = Field(description="Unique for the owner. A repeat does nothing.")
    owner: Name
    actor: Name | None = Field(None, description="Who sends it, if that is not the owner.")
    time: float = Field(ge=0, lt=1e15, description="Unix seconds.")
    body: str = Field(description="JSON text, so that it can be signed as it stands.")
    signature: str | None = Field(None, max_length=200)


def new_command_id() -> str:
    """Commands of equal urgency are served in the order of their ids."""
    return f"{time.time_ns() // 1000:013x}{secrets.token_hex(7)}"


class WholeJob(JobSpec):
    """A job as in a job file."""

    after_ids: list[JobId] | None = Field(
        None, max_length=MAX_DEPENDENCIES, description="What `after` comes to, if it holds names."
    )
    nonce: Name | None = Field(
        None, description="Makes the id of a job with no key. Default: COMMAND_ID-INDEX."
    )


class JobPart(Input):
    """What sets a job apart from one of the command's `shared` specs."""

    shared: int = Field(ge=0, description="An index into `shared`.")
    name: Name | None = None
    key: Name | None = None
    params: dict[VariableName, Text] = Field(default_factory=dict)
    envs: dict[VariableName, Text] = Field(
        default_factory=dict, description="Laid over those of the shared spec."
    )
    after: tuple[Name, ...] = Field((), max_length=MAX_AFTER_ENTRIES)
    nonce: Name | None = None
    after_ids: list[JobId] | None = Field(
        None, max_length=MAX_DEPENDENCIES, description="What `after` comes to, if it holds names."
    )


def _form(job: Any) -> str:
    is_part = "shared" in job if isinstance(job, dict) else isinstance(job, JobPart)
    return "[part]" if is_part else "[whole]"


class Launch(Input):
    """The body of `launch`."""

    jobs: list[
        Annotated[
            Annotated[JobPart, Tag("[part]")] | Annotated[WholeJob, Tag("[whole]")],
            Discriminator(_form),
        ]
    ] = Field(min_length=1, max_length=MAX_JOBS_PER_COMMAND)
    shared: list[JobSpec] = Field(default_factory=list, max_length=MAX_JOBS_PER_COMMAND)


class JobIds(Input):
    """The body of `cancel`, `requeue`, `hold` and `release`."""

    ids: list[JobId] = Field(min_length=1, max_length=MAX_JOBS_PER_COMMAND)


class Reprioritize(JobIds):
    """The body of `reprioritize`."""

    priority: Priority


class Limit(Input):
    """The body of `limit`, which changes the cap of one of the owner's groups."""

    group: Name
    max_parallel: MaxParallel


class ContextChange(Input):
    """The body of `resume` and of `forget`."""

    context: Name


class Drain(ContextChange):
    """The body of `drain`."""

    requeue: bool = Field(False, description="Also stop its jobs, and queue them again.")


class Preview(Input):
    """The body of `fit` and of `render`, on one context's queue."""

    specs: list[JobSpec] = Field(min_length=1, max_length=MAX_SPECS_PER_QUERY)


class SecretPut(Input):
    """The body of `secret_put`, on one context's queue."""

    name: SecretName | LaunchSecretName
    kind: SecretKind
    revision: Revision = Field(description="Redis's clock in microseconds. An older one loses.")
    sealed: str = Field(description="In base64, a libsodium sealed box for the context's key.")
    jobs: list[JobId] = Field(
        default_factory=list,
        max_length=MAX_JOBS_PER_COMMAND,
        description="Only for a launch command's `secret_envs`: the jobs that it lasts for.",
    )

    @model_validator(mode="after")
    def _jobs_go_with_a_launch(self) -> Self:
        if is_launch_secret(self.name) != bool(self.jobs) or (self.jobs and self.kind != "env"):
            raise ValueError("a name that starts with _ goes with `jobs` and the kind env")
        return self


class SecretDelete(Input):
    """The body of `secret_delete`, on one context's queue."""

    name: SecretName
    revision: Revision


class UploadKeys(Input):
    """The body of `upload_keys`."""

    upload: UploadId
    keys: dict[Name, Annotated[str, Field(max_length=108)]] = Field(
        min_length=1,
        max_length=1000,
        description="By context, in base64: the upload's key in a libsodium sealed box.",
    )


class UploadPart(Input):
    """The body of `upload_part`."""

    upload: UploadId
    part: int = Field(ge=0, lt=MAX_PARTS)
    data: str = Field(max_length=PART_BYTES * 3 // 2, description="Encrypted, in base64.")


_TunnelKey = Annotated[
    str, Field(max_length=44, description="In base64, an X25519 key for this tunnel alone.")
]
_Address = Annotated[str, matching(r"^[0-9a-f]{48}$", "an address is 48 hexadecimal digits")]


class OpenTunnel(Input):
    """The body of `tunnel`, on one context's queue."""

    job: JobId
    attempt: int = Field(ge=1)
    key: _TunnelKey
    address: _Address


class Download(Input):
    """The body of `download`, on one context's queue. It opens a tunnel for an artifact's bytes."""

    job: JobId
    name: str = Field(max_length=100)
    key: _TunnelKey
    address: _Address
