"""`scheduling` in the workers' file. docs/scheduling.md explains it."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds


class Scheduling(Input):
    reserve_after: Annotated[Seconds, Field(gt=0)] = Field(
        600, description="How long a job waits before it reserves the nodes nearest to free."
    )
    max_reservations: int = Field(
        2, ge=0, le=16, description="Jobs that may hold a reservation at once in each context."
    )
