"""`kubernetes.data` in the workers' file: how a context supplies volumes and buckets."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Name, matching
from broker.model.buckets import BUCKET_NAME
from broker.model.mounts import ClaimName
from broker.model.resources import Cpus, Image, Size

_WholeBucket = Annotated[
    str, matching(rf"^(s3|gs)://{BUCKET_NAME}$", "write s3://BUCKET or gs://BUCKET, with no path")
]
_Endpoint = Annotated[str, matching(r"^https?://\S+$", "must start with https:// or http://", 1024)]


class DataSettings(Input):
    rclone_image: Image = Field(
        "rclone/rclone:1.73.3", description="With rclone, a shell, awk and fusermount3."
    )
    cpus: Cpus = Field("0.5", description="For each rclone container.")
    memory: Size = Field("512Mi", description="For each rclone container.")
    cache_size: Size = Field("10Gi", description="What each mount may keep on the node's disk.")
    s3_endpoint: _Endpoint | None = Field(None, description="For jobs that name none. Else AWS.")
    bucket_claims: dict[_WholeBucket, ClaimName] = Field(
        default_factory=dict, description="Claims that are mounted in place of these buckets."
    )
    scratch_class: Name | None = Field(None, description="Default: the cluster's storage class.")
    refusal: Annotated[str, Field(min_length=1, max_length=500)] | None = Field(
        None, description="Refuses every job with volumes or buckets, in these words."
    )
