"""`retention` in the workers' file."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds

_DAY = 86_400
_Period = Annotated[Seconds, Field(ge=0)]


class Retention(Input):
    """How long what has ended is kept."""

    jobs: _Period = Field(7 * _DAY, description="Ended jobs that have no key.")
    keys: _Period = Field(30 * _DAY, description="Ended jobs that have one, and so their keys.")
    events: _Period = 7 * _DAY
    max_events: int = Field(5_000_000, ge=1, le=10**12)
    logs: _Period = Field(7 * _DAY, description="The saved tails of logs. They go with their job.")
    max_log_bytes: int = Field(256 * 10**6, ge=0, le=10**13, description="Of all of them together.")
    uploads: _Period = Field(3600, description="Uploads whose jobs never came.")

    @property
    def commands(self) -> float:
        """Replays are recognised for as long as any job is kept, and never for under a week."""
        return max(self.jobs, self.keys, 7 * _DAY)

    @property
    def interval(self) -> float:
        shortest = min(self.jobs, self.keys, self.events, self.logs, self.uploads)
        return min(max(shortest / 4, 0.5), 10)
