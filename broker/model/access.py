"""The requests that a client can send as the first message of a tunnel."""

from typing import Annotated, Literal

from pydantic import Field

from broker.model.base import Input
from broker.model.job import MAX_NODES
from broker.model.logs import MAX_ENDING

SSH_FOLDER = "/var/run/broker/ssh"
"""Where a job with `ssh: true` has the scripts that run its sshd."""

_Rank = Annotated[int, Field(ge=0, lt=MAX_NODES)]
_Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_Cells = Annotated[int, Field(ge=0, lt=2**16)]


class WindowSize(Input):
    """The size of a terminal, in characters."""

    columns: _Cells
    rows: _Cells


class LogRequest(Input):
    """A request for the log of an attempt's ranks."""

    purpose: Literal["logs"] = "logs"
    ranks: list[_Rank] = Field(max_length=MAX_NODES)
    follow: bool = False
    tail: int | None = Field(None, ge=0, lt=2**53)
    after: dict[_Rank, tuple[Annotated[int, Field(ge=0, lt=2**63)], int]] = Field(
        default_factory=dict, description="The cursor of each rank that has been heard from."
    )
    endings: dict[_Rank, Annotated[str, Field(max_length=MAX_ENDING)]] | None = Field(
        None, description="Of the cursors that are in a long line. Release 1 refuses this field."
    )


class ExecRequest(Input):
    """A request to run a command in one rank's container."""

    purpose: Literal["exec"] = "exec"
    rank: _Rank = 0
    command: list[_Word] = Field(min_length=1, max_length=10_000)
    stdin: bool = False
    terminal: WindowSize | None = None


class PortRequest(Input):
    """A request for a connection to one rank's port."""

    purpose: Literal["port"] = "port"
    rank: _Rank = 0
    port: int = Field(ge=1, lt=2**16)


class CheckRequest(Input):
    """A request that does nothing, to learn whether the others would be refused."""

    purpose: Literal["knock"] = "knock"
    rank: _Rank = 0


Request = Annotated[
    LogRequest | ExecRequest | PortRequest | CheckRequest, Field(discriminator="purpose")
]
