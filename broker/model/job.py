"""A job as its owner describes it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from broker.errors import InvalidInput
from broker.model.base import Input, LabelKey, LabelValue, Name, Text, VariableName
from broker.model.problems import problems_of
from broker.model.resources import Resources

MOST_JOB_BYTES = 120 * 1024
"""A job as JSON. Linux allows 128 KiB for one argument or variable, and a script is one."""

_SHAPE = {"resources", "node_selector", "tolerations"}


class Toleration(Input):
    """As in a pod's spec."""

    key: LabelKey | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    tolerationSeconds: int | None = Field(None, ge=0, lt=2**53)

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
    priority: int = Field(
        0, ge=-1_000_000, le=1_000_000, description="Among the owner's jobs, higher starts first."
    )
    resources: Resources = Field(default_factory=Resources)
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

    if TYPE_CHECKING:
        # Fields take more spellings than they hold: a dictionary for `resources`, for one.
        def __init__(self, **fields: Any) -> None: ...

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.command and (self.run is not None or self.setup is not None):
            raise ValueError("give command, or setup and run, but not both")
        return self

    def shape(self) -> dict[str, Any]:
        """The fields that decide where the job's pods may run."""
        return self.model_dump(mode="json", include=_SHAPE, exclude_defaults=True)

    def as_dict(self) -> dict[str, Any]:
        """The job in the job-file format, without the fields that are at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


def to_spec(job: JobSpec | Mapping[str, Any], place: str = "") -> JobSpec:
    if isinstance(job, JobSpec):
        return job
    try:
        return JobSpec.model_validate(job)
    except ValidationError as error:
        raise InvalidInput([f"{place}{each}" for each in problems_of(error, JobSpec)]) from None
