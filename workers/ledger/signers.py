"""Who signed the command that is being handled, for the events and the log lines of its changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import structlog

from broker.model.commands import Command

_MAX_LISTED = 20

_signer: ContextVar[str | None] = ContextVar("signer", default=None)
_log = structlog.get_logger()


@contextmanager
def signed_by(signer: str | None) -> Iterator[None]:
    """Every event that this task publishes meanwhile names the signer."""
    token = _signer.set(signer)
    try:
        yield
    finally:
        _signer.reset(token)


def current_signer() -> str | None:
    return _signer.get()


def log_change(
    action: str, command: Command, jobs: list[str] | None = None, **what: object
) -> None:
    """The one log line of a command that changes something. Its events name all of its jobs."""
    if jobs is not None:
        what |= {"jobs": jobs[:_MAX_LISTED], "job_count": len(jobs)}
    who = {"owner": command.owner, "signer": current_signer(), "command": command.id}
    who |= {"actor": command.actor} if command.actor else {}
    _log.info("change", action=action, **who, **what)
