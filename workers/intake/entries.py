"""The entries of a queue, which are arq jobs as JSON."""

from dataclasses import dataclass, field

import orjson

from broker.model.commands import MAX_COMMAND_BYTES


@dataclass(frozen=True)
class QueueEntry:
    """One entry of a queue. `problem` is set if it is not even an arq job with one argument."""

    function: str = ""
    command: object = field(default=None, repr=False)
    problem: str = ""
    try_number: int = 1


class Postponed(Exception):
    """The command stays on its queue, for another worker or a later day."""


def entry_of(payload: bytes) -> QueueEntry:
    if len(payload) > MAX_COMMAND_BYTES:
        return QueueEntry(problem=f"it is larger than the limit of {MAX_COMMAND_BYTES:,} bytes")
    try:
        job = orjson.loads(payload)
    except orjson.JSONDecodeError:
        return QueueEntry(problem="it is not JSON")
    match job:
        case {"f": str(function), "a": [command]}:
            return QueueEntry(function, command)
    return QueueEntry(problem="it is not an arq job with a function `f` and one argument in `a`")
