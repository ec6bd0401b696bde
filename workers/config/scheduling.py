"""`scheduling` in the workers' file. docs/scheduling.md explains it."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds


class Scheduling(Input):
    reserve_after: Annotated[Seconds, Field(ge=-1)] = Field(
        300, description="How long a job waits before it reserves nodes. -1 is never."
    )

    @property
    def patience(self) -> float | None:
        """`reserve_after`, as the scheduler takes it."""
        return None if self.reserve_after < 0 else self.reserve_after
