"""The section `artifacts` of the worker config."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds, matching

_Url = Annotated[
    str, matching(r"^s3://[a-z0-9][a-z0-9.-]+(/[\w./-]*)?$", "must be s3://BUCKET/PREFIX", 500)
]
_Endpoint = Annotated[str, matching(r"^https?://[^@\s]+$", "must be a URL with no password", 500)]


class ArtifactSettings(Input):
    """Where outputs and whole logs are kept, and how much of them."""

    url: _Url | None = Field(None, description="A bucket for them. Default: they are in Redis.")
    endpoint: _Endpoint | None = Field(None, description="Of a store other than AWS.")
    region: str | None = Field(None, max_length=100, description="Of the bucket.")
    max_job_bytes: int | None = Field(
        None, ge=0, le=10**12, description="Of one job's outputs. Default: 100 MB, or 100 GB."
    )
    max_owner_bytes: int = Field(
        500 * 10**6, ge=0, le=10**13, description="Of one owner's outputs in Redis."
    )
    max_bytes: int = Field(10**9, ge=0, le=10**13, description="Of all outputs in Redis.")
    collect_timeout: Annotated[Seconds, Field(ge=1)] = Field(
        600, description="How long an ended job may keep its GPUs while its outputs are collected."
    )

    @property
    def job_limit(self) -> int:
        default = 100 * 10**9 if self.url else 100 * 10**6
        return default if self.max_job_bytes is None else self.max_job_bytes

    @property
    def log_limit(self) -> int:
        """Of one attempt's whole logs, before compression."""
        return (64 if self.url else 4) * 2**20
