"""The spec of a job, as its owner writes it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from broker.errors import InvalidInput
from broker.model.base import (
    FromScalar,
    Input,
    LabelKey,
    LabelValue,
    Name,
    Seconds,
    Text,
    VariableName,
)
from broker.model.buckets import MAX_BUCKETS, BucketMount
from broker.model.dependencies import MAX_AFTER_ENTRIES
from broker.model.gpu_names import MULTI_HOST, TPU_SLICE_LABEL, tpu_hosts
from broker.model.mounts import (
    MAX_PATH_LENGTH,
    ClaimName,
    MountPath,
    Volume,
    bucket_of,
    check_mount_paths,
    checked_source,
)
from broker.model.outputs import MAX_OUTPUTS, OutputPath
from broker.model.plain import plain
from broker.model.pod_config import Config, KubernetesConfig
from broker.model.problems import problems_of
from broker.model.resources import Resources, Size
from broker.model.secrets import SecretName
from broker.model.tags import Tags
from broker.model.targets import Target, target_of
from broker.model.uploads import MountSource, Upload, Workdir

MAX_JOB_BYTES = 120 * 1024
"""A job as JSON. Linux allows 128 KiB for one argument or variable, and a script is one."""

MAX_NODES = 1024
LEVEL_NAMES = ("nvlink", "rack", "block", "zone")

_SHAPE = {
    "resources",
    "num_nodes",
    "node_selector",
    "tolerations",
    "secrets",
    "shm_size",
    "config",
    "volumes",
    # A worker of release 1 leaves a line alone if it cannot read the shape.
    "preemptible",
    "grace_period",
    "when",
    "upstream_outputs",
    "max_parallel",
    "topology",
}
Priority = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]
MaxParallel = Annotated[int, Field(ge=1, le=1_000_000)]
_Duration = Annotated[Seconds, Field(gt=0)]
_Count = Annotated[int, Field(ge=0, le=1000)]
# However a spec is printed or sent, these values are left out.
_SecretValue = Annotated[
    Annotated[SecretStr, FromScalar] | None, PlainSerializer(lambda _: None, return_type=None)
]


def _level(text: str) -> str:
    return text.lower() if text.lower() in LEVEL_NAMES else text


class Toleration(Input):
    """As in a pod's spec."""

    key: LabelKey | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    tolerationSeconds: int | None = Field(None, ge=0, lt=2**53)

    @field_validator("tolerationSeconds", mode="before")
    @classmethod
    def _from_timedelta(cls, value: object) -> object:
        return value.total_seconds() if isinstance(value, timedelta) else value

    @model_validator(mode="after")
    def _kubernetes_would_accept(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("operator Exists takes no value")
        if self.operator == "Equal" and not self.key:
            raise ValueError("give a key, or operator Exists to tolerate every taint")
        if self.tolerationSeconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs effect NoExecute")
        return self


class JobSpec(Input):
    """One job. The fields are those of a job file."""

    name: Name | None = Field(None, description="For people. It need not be unique.")
    key: Name | None = Field(
        None, description="The same owner, key and params are the same job, however often sent."
    )
    group: Name | None = Field(None, description="A handle for working with jobs together.")
    tags: Tags = Field(
        default_factory=dict,
        description="Your own ids. They are on its events, and not in its pod.",
    )
    priority: Priority = Field(0, description="Among the owner's jobs, higher starts first.")
    resources: Resources = Field(default_factory=Resources)
    num_nodes: int = Field(1, ge=1, le=MAX_NODES, description="They start together or not at all.")
    topology: Annotated[LabelKey, AfterValidator(_level)] | None = Field(
        None, description="All ranks in one nvlink, rack, block or zone, or one value of a label."
    )
    node_selector: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="Labels that the node must have."
    )
    tolerations: tuple[Toleration, ...] = ()
    envs: dict[VariableName, Text] = Field(
        default_factory=dict, description="Environment variables."
    )
    params: dict[VariableName, Text] = Field(
        default_factory=dict,
        description="What tells this job from the others of its sweep. Each is a variable too.",
    )
    setup: Text | None = Field(None, description="A shell script. If it fails, so does the job.")
    run: Text | None = Field(None, description="A shell script, run in a fresh shell after setup.")
    command: tuple[Text, ...] | None = Field(
        None, min_length=1, description="A program and its arguments, in place of setup and run."
    )
    matrix: dict[VariableName, Annotated[tuple[Text, ...], Field(min_length=1)]] = Field(
        default_factory=dict, description="One job for each combination, with those as its params."
    )
    secrets: tuple[SecretName, ...] | None = Field(
        None, description="The owner's secrets that the job gets. Default: all of them."
    )
    secret_envs: dict[VariableName, _SecretValue] = Field(
        default_factory=dict,
        description="Secret variables for this submission only. A map under `secrets` is the same.",
    )
    after: tuple[Name, ...] = Field(
        (),
        max_length=MAX_AFTER_ENTRIES,
        description="Jobs that must end first: names in the same submission, or ids.",
    )
    when: Literal["success", "failure", "always"] = Field(
        "success", description="How those must end: all succeed, at least one does not, or anyhow."
    )
    upstream_outputs: bool = Field(
        False, description="Whether its pods get the outputs of the jobs in `after`."
    )
    max_parallel: MaxParallel | None = Field(
        None, description="The most jobs of this owner and group that start or run at once."
    )
    retries: _Count = Field(0, description="Further attempts after the job's own failures.")
    infra_retries: _Count = Field(3, description="The same, after evictions and lost nodes.")
    recover_on_exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] = Field(
        (), description="Exit codes that mean another attempt, and do not count against retries."
    )
    preemptible: bool | None = Field(
        None, description="Whether it may be stopped for room. Default: unless infra_retries is 0."
    )
    grace_period: Annotated[Seconds, Field(ge=0)] | None = Field(
        None, description="From SIGTERM to SIGKILL, whatever stops it. Default: the pod's."
    )
    timeout: _Duration | None = Field(None, description="Running time for each attempt.")
    queue_timeout: _Duration | None = Field(None, description="How long it may wait to start.")
    shm_size: Size | None = Field(None, description="The size of /dev/shm.")
    config: Config | None = None
    workdir: Workdir | None = None
    file_mounts: dict[MountPath, Annotated[MountSource, AfterValidator(checked_source)]] = Field(
        default_factory=dict
    )
    volumes: dict[MountPath, ClaimName | Volume] = Field(default_factory=dict)
    outputs: tuple[OutputPath, ...] = Field(
        (),
        max_length=MAX_OUTPUTS,
        description="Files and folders to keep when the job ends, relative to where it starts.",
    )
    ssh: bool = False

    if TYPE_CHECKING:
        # Fields take more spellings than they hold: a dictionary for `resources`, for one.
        def __init__(self, **fields: Any) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _plain_values_and_map_of_secrets(cls, fields: Any) -> Any:
        fields = plain(fields)
        if isinstance(fields, dict):
            _refuse_long_keys(fields)
        if isinstance(fields, dict) and isinstance(fields.get("secrets"), dict):
            if fields.get("secret_envs"):
                raise ValueError("give a map under secrets, or secret_envs, but not both")
            return fields | {"secrets": None, "secret_envs": fields["secrets"]}
        return fields

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.command and (self.run is not None or self.setup is not None):
            raise ValueError("give command, or setup and run, but not both")
        return self

    @model_validator(mode="after")
    def _takes_a_whole_tpu_slice(self) -> Self:
        """Fills in what follows from a slice of several hosts."""
        asked = self.resources.accelerators
        if len(asked) == 1 and (name := asked[0].partition(":")[0].lower()).startswith("tpu"):
            hosts = tpu_hosts(name)
            if self.num_nodes == 1 and hosts <= MAX_NODES:
                object.__setattr__(self, "num_nodes", hosts)
            if hosts > 1 or name.endswith(MULTI_HOST):
                object.__setattr__(self, "topology", TPU_SLICE_LABEL)
        return self

    @model_validator(mode="after")
    def _mounts_are_valid(self) -> Self:
        if self.file_mounts or self.volumes:
            if len(buckets := buckets_of(self)) > MAX_BUCKETS:
                raise ValueError(f"file_mounts: has more than the limit of {MAX_BUCKETS} buckets")
            mounted = [("volumes", path) for path in self.volumes]
            mounted += [("file_mounts", path) for path in buckets]
            check_mount_paths(mounted)
        return self

    def as_dict(self) -> dict[str, Any]:
        """The job in the job-file format, without the fields that are at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


def _refuse_long_keys(fields: dict[str, Any]) -> None:
    """Pydantic would copy such a key into the error of each value under it."""
    for name in ("matrix", "file_mounts", "volumes"):
        if isinstance(entries := fields.get(name), dict):
            for key, value in entries.items():
                if len(str(key)) > MAX_PATH_LENGTH and isinstance(value, dict | list | tuple):
                    raise ValueError(f"{name}: the key that starts {str(key)[:80]!r} is too long")


def to_spec(job: JobSpec | Mapping[str, Any], prefix: str = "") -> JobSpec:
    if isinstance(job, JobSpec):
        return job
    try:
        return JobSpec.model_validate(job)
    except ValidationError as error:
        raise InvalidInput([f"{prefix}{each}" for each in problems_of(error, JobSpec)]) from None


# Functions and not methods, because whatever a JobSpec has is public.


def overrides_of(spec: JobSpec) -> KubernetesConfig:
    return (spec.config and spec.config.kubernetes) or KubernetesConfig()


def is_preemptible(spec: JobSpec) -> bool:
    return spec.infra_retries > 0 if spec.preemptible is None else spec.preemptible


def uploads_of(spec: JobSpec) -> list[Upload]:
    sources = (spec.workdir, *spec.file_mounts.values())
    return list(dict.fromkeys(each for each in sources if isinstance(each, Upload)))


def buckets_of(spec: JobSpec) -> dict[str, BucketMount]:
    """By their paths in the pod."""
    return {at: found for at, each in spec.file_mounts.items() if (found := bucket_of(each))}


def mounted_places(spec: JobSpec) -> set[Target]:
    """Where its volumes and buckets are."""
    return set(map(target_of, (*spec.volumes, *buckets_of(spec))))


def shape_fields(spec: JobSpec) -> dict[str, Any]:
    """The fields that decide where the job's pods may run."""
    shape = spec.model_dump(mode="json", include=_SHAPE, exclude_defaults=True)
    if not spec.infra_retries:
        shape["infra_retries"] = 0  # It decides whether the job may borrow.
    if spec.outputs:
        shape["outputs"] = ["."]  # Its pod has one more container, whatever the paths are.
    # Without the paths inside, so that a sweep with a folder for each job waits as one.
    for volume in shape.get("volumes", {}).values():
        if isinstance(volume, dict):
            volume.pop("sub_path", None)
    if buckets := buckets_of(spec):
        shape["file_mounts"] = {
            path: {"name": each.name, "store": each.store, "mode": each.mode}
            for path, each in buckets.items()
        }
    return shape
