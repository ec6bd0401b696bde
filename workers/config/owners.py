"""`owners` in the workers' file."""

from pydantic import Field

from broker.model.base import Input
from broker.model.signing import PublicKey


class Owner(Input):
    public_keys: tuple[PublicKey, ...] = Field(
        (), description="From `broker keygen`. Once any owner has one, all commands are signed."
    )
    admin: bool = Field(False, description="May cancel any job, and sign for any owner.")
    weight: float = Field(
        1, ge=0.001, le=1_000_000, description="Their share of GPU time, relative to others'."
    )
    max_gpus: int | None = Field(None, ge=0, description="GPUs in use at once, in all contexts.")
    max_queued: int | None = Field(None, ge=0, description="Waiting jobs. More are rejected.")
    max_upload_bytes: int = Field(
        500 * 10**6, ge=0, le=10**13, description="Of their uploads in Redis, as compressed."
    )
