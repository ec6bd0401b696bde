"""`scheduling` in the workers' file. docs/scheduling.md explains it."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds


class Scheduling(Input):
    reserve_after: Annotated[Seconds, Field(gt=0)] | None = Field(
        300,
        description="How long a job waits before it reserves nodes. null is never.",
    )
