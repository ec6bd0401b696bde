"""The repositories, buckets and volumes that a job can mount in its pods."""

from collections.abc import Iterable
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from broker.model.base import FromScalar, Input, LabelKey, LabelValue, Name, Text, matching
from broker.model.buckets import BucketMount, Mode, bucket_at, bucket_name, inner_path, store_called
from broker.model.resources import Size
from broker.model.targets import Target, target_of

MAX_PATH_LENGTH = 1024

Location = Annotated[Text, Field(min_length=1, max_length=4096)]
MountPath = Annotated[
    str, matching(r"^[^\x00-\x1f:]+$", "must be a path in the pod, with no colon", MAX_PATH_LENGTH)
]
ClaimName = Annotated[
    str,
    matching(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", "a claim's name has a-z, 0-9, - and . only", 253),
    FromScalar,
]
_Source = TypeVar("_Source")


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


class GitSource(Input):
    """A git repository to check out as the workdir."""

    url: Location
    ref: Name | None = None


class Bucket(Input):
    """An existing bucket, by the URL in `source`, or by `name` and `store`."""

    name: Name | None = None
    source: Location | tuple[Location, ...] | None = None
    store: Name | None = None
    mode: Annotated[Mode, BeforeValidator(_upper)] = "MOUNT"
    persistent: bool = True

    @model_validator(mode="after")
    def _can_be_mounted(self) -> Self:
        if not self.persistent:
            raise ValueError("persistent: false is not supported: no bucket is made or deleted")
        self.as_mount()
        return self

    def as_mount(self) -> BucketMount:
        store = self.store and store_called(self.store, f"the store {self.store}")
        if self.source is None:
            if self.name is None:
                raise ValueError("give a source or a name")
            return BucketMount(store, bucket_name(self.name), "", self.mode)
        if not isinstance(self.source, str) or "://" not in self.source:
            raise ValueError(
                "source must be one bucket's URL: local files are not uploaded to a bucket. "
                "To send them with the job, write `PATH: LOCAL_PATH` under file_mounts"
            )
        mount = bucket_at(self.source, self.mode)
        if self.name not in (None, mount.name) or store not in (None, mount.store):
            raise ValueError("name or store differs from the URL in source. Give source alone")
        return mount


def bucket_of(source: object) -> BucketMount | None:
    """The bucket that a value under `file_mounts` names. A bare URL is copied, as in SkyPilot."""
    if isinstance(source, Bucket):
        return source.as_mount()
    return bucket_at(source, "COPY") if isinstance(source, str) and "://" in source else None


def checked_source(source: _Source) -> _Source:
    bucket_of(source)
    return source


class Volume(Input):
    """An existing claim by `name`, or scratch space of a `size`."""

    name: ClaimName | None = None
    sub_path: Annotated[Location, AfterValidator(inner_path)] | None = None
    size: Size | None = None
    labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="For the claim of scratch space."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.name) == bool(self.size):
            raise ValueError("give the name of a claim, or the size of scratch space")
        if self.name and self.labels:
            raise ValueError("labels are for scratch space: an existing claim is not changed")
        return self


def check_mount_paths(mounted: Iterable[tuple[str, str]]) -> None:
    """Checks one job's volumes and buckets, each given as its field and its path in the pod."""
    taken: set[Target] = set()
    for field, path in mounted:
        try:
            target = target_of(path)
            if not target.parts:
                raise ValueError("a mount cannot replace this folder. Name a folder in it")
            if target in taken:
                raise ValueError("another volume or bucket is mounted there")
        except ValueError as error:
            raise ValueError(f"{field}.{path[:80]}: {error}") from None
        taken.add(target)
