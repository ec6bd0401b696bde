"""The code and data that a job wants in its pods."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from broker.model.base import Input, LabelKey, LabelValue, Name, Text, matching
from broker.model.resources import Size

Location = Annotated[Text, Field(min_length=1, max_length=4096)]
MountPath = Annotated[
    str, matching(r"^[^\x00-\x1f:]+$", "must be a path in the pod, with no colon", 1024)
]


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


class GitSource(Input):
    url: Location
    ref: Name | None = None


class Bucket(Input):
    """`source` is a bucket's URL or local paths. With `name` alone, it is that bucket."""

    name: Name | None = None
    source: Location | tuple[Location, ...] | None = None
    store: Name | None = None
    mode: Annotated[Literal["MOUNT", "COPY", "MOUNT_CACHED"], BeforeValidator(_upper)] = "MOUNT"
    persistent: bool = True

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.name or self.source):
            raise ValueError("give a source or a name")
        return self


class Volume(Input):
    """An existing claim by `name`, or scratch space of a `size`."""

    name: Name | None = None
    sub_path: Location | None = None
    size: Size | None = None
    labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="For the claim of scratch space."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.name) == bool(self.size):
            raise ValueError("give the name of a claim, or the size of scratch space")
        return self
