"""The records that the client returns: jobs, events, contexts, GPUs and secrets."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field

from broker.model.base import Record

State = Literal[
    "submitted", "queued", "starting", "running", "succeeded", "failed", "cancelled", "rejected"
]
STATES: tuple[State, ...] = get_args(State)
ACTIVE_STATES: frozenset[State] = frozenset({"starting", "running"})
END_STATES: frozenset[State] = frozenset({"succeeded", "failed", "cancelled", "rejected"})

FitWord = Literal["now", "later", "never", "unknown"]


class Job(Record):
    """A job as it stood when it was read. Times are Unix seconds."""

    id: str
    name: str | None = None
    owner: str
    key: str | None = None
    group: str | None = None
    params: dict[str, str] = Field(default_factory=dict)
    state: State
    reason: str | None = None
    message: str | None = None
    context: str | None = None
    attempt: int = 0
    exit_code: int | None = None
    result: Any = None
    stale: bool = False
    priority: int = 0
    queued_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    tags: dict[str, str] = Field(default_factory=dict)
    actor: str | None = Field(None, description="Who submitted it, if that was not its owner.")

    @property
    def ended(self) -> bool:
        return self.state in END_STATES


class SubmittedJob(Job):
    """A job that was just submitted. `new` is false if its key was already known."""

    new: bool = True


class Event(Record):
    """Something that happened. Only a job's events have `job_id` and the fields after it."""

    model_config = ConfigDict(extra="allow")

    version: int
    id: str = Field(description="Its id in the stream, and the cursor to resume after it.")
    time: float = Field(description="Unix seconds, by Redis's clock.")
    type: str
    reason: str | None = Field(None, description="A stable word, for programs.")
    message: str | None = Field(None, description="For people.")
    owner: str | None = None
    context: str | None = None
    name: str | None = None
    signer: str | None = Field(None, description="Whose signing key signed the command behind it.")
    command_id: str | None = Field(None, description="Of a refused command, if it can be read.")
    job_id: str | None = None
    seq: int | None = Field(
        None, description="1, 2, ... for each job. 0 if its launch was refused."
    )
    key: str | None = None
    group: str | None = None
    tags: dict[str, str] = Field(default_factory=dict)
    actor: str | None = Field(None, description="Who submitted the job, if not its owner.")
    state: str | None = None
    attempt: int | None = None
    exit_code: int | None = None
    result: Any = None
    stale: bool | None = None

    def as_dict(self) -> dict[str, Any]:
        """The keys that it was published with."""
        return self.model_dump(exclude_unset=True)


class Attempt(Record):
    """One try at running a job. `outcome` is None while it lasts."""

    attempt: int
    context: str
    nodes: list[str] = Field(default_factory=list)
    accelerators: str | None = None
    placed_at: float
    started_at: float | None = None
    ended_at: float | None = None
    outcome: str | None = None
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    peak_memory: int | None = Field(None, description="In bytes, of the rank that used the most.")
    domains: dict[str, list[str]] = Field(
        default_factory=dict, description="For each level of the network, those that it spans."
    )
    network: str | None = Field(None, description="The preset of its fast network.")


class Obstacle(Record):
    """Why one context has not started a waiting job."""

    context: str
    fit: FitWord
    reason: str
    message: str


class Endpoint(Record):
    """One of a job's ports. `address` is HOST:PORT or a URL, and None while it has none."""

    port: int
    address: str | None = None


class Output(Record):
    """A file or a folder that was kept when a job ended. `size` is in bytes, packed as tar."""

    name: str
    size: int
    rank: int = 0


class JobDetails(Job):
    """A job with all that is known of it. `timeline` lacks the events that have been trimmed."""

    spec: dict[str, Any]
    attempts: list[Attempt] = Field(default_factory=list)
    timeline: list[Event] = Field(default_factory=list)
    obstacles: list[Obstacle] = Field(default_factory=list)
    place: int | None = Field(
        None, description="Among its owner's waiting jobs of the same shape. 1 is next."
    )
    endpoints: list[Endpoint] = Field(default_factory=list, description="Until the attempt ends.")
    last_lines: list[str] = Field(default_factory=list, description="Of a failed job's log.")
    outputs: list[Output] = Field(default_factory=list, description="Those that are kept.")


@dataclass(frozen=True, slots=True)
class LogLine:
    """A line without its break, from one of `num_nodes` ranks.

    A `notice` is the broker's own, such as that the log is cut, and has no `time`. A `bar` is the
    present state of a progress bar whose line has not ended, and a later line takes its place.
    """

    text: str
    time: float | None
    attempt: int
    rank: int
    num_nodes: int
    notice: bool = False
    bar: bool = False


class ExecResult(Record):
    """How a command in a job's container ended."""

    exit_code: int
    stdout: bytes
    stderr: bytes


class Fit(Record):
    """Whether one job would start in one context."""

    name: str | None
    params: dict[str, str] = Field(default_factory=dict)
    context: str
    fit: FitWord
    reason: str
    message: str
    stops: list[str] = Field([], description="The ids of the jobs that it would stop, up to 1,000.")


class Rendering(Record):
    """What one context would create for one job. With no manifests, `message` says why."""

    index: int = Field(description="The job's place among those that were asked about, from 0.")
    name: str | None
    params: dict[str, str] = Field(default_factory=dict)
    context: str
    manifests: list[dict[str, Any]] = Field(default_factory=list)
    reason: str | None = None
    message: str | None = None


class ContextStatus(Record):
    """One context. It is `ready` if its worker is alive and has a current view of the cluster."""

    name: str
    ready: bool
    message: str = ""
    namespace: str | None = None
    active_jobs: int = 0
    drained: bool = False


class GpuStock(Record):
    """One model in one context. `largest` is the most that one pod could be given now.

    `free` and `largest` are None where the worker may not list every pod, or is not ready.
    """

    context: str
    model: str
    total: int
    free: int | None
    largest: int | None
    nodes: int


class NodeStock(Record):
    """One node, or one model on a node that has several. `memory` is in bytes."""

    context: str
    node: str
    model: str | None
    total: int
    free: int | None
    cpus: float
    free_cpus: float | None
    memory: int
    free_memory: int | None
    state: str = ""
    domains: dict[str, str] = Field(default_factory=dict, description="By level, widest first.")


class Usage(Record):
    """One owner's use of one model. `since` and `until` are the range that was really counted."""

    owner: str
    model: str
    gpu_hours: float
    since: float
    until: float


class TeamGpus(Record):
    """One team's GPUs of one model, in all contexts. `borrowed` is a part of `used`.

    `team` is None for the owners in no team. `model` is None for a team with nothing to count.
    """

    team: str | None
    model: str | None
    guaranteed: int = 0
    used: int = 0
    borrowed: int = 0
    waiting: int = 0


class TeamHours(Record):
    """The use of one model by a team's present members. `team` is None for those in no team."""

    team: str | None
    model: str
    gpu_hours: float
    since: float
    until: float


class Secret(Record):
    """A stored secret, without its values. `contexts` are those that hold it."""

    name: str
    kind: str
    owner: str
    keys: list[str]
    contexts: list[str]


class SecretDelivery(Record):
    """What became of a secret in one context. A `pending` one arrives when the worker does."""

    name: str
    context: str
    status: Literal["stored", "deleted", "pending", "refused"]
    message: str = ""
