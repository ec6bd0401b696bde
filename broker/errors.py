"""Every error that the client raises. Each knows the exit code that the command line gives it."""

from collections.abc import Sequence


class BrokerError(Exception):
    """The base of all our errors. Its text is written for people."""

    exit_code = 1


class InvalidInput(BrokerError, ValueError):
    """A job, file, secret or setting is wrong. Nothing was sent."""

    exit_code = 2

    def __init__(self, problems: str | Sequence[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        super().__init__("\n".join(self.problems))


class NotFound(BrokerError, LookupError):
    """No such job, secret or context."""


class Refused(BrokerError):
    """The request was understood and turned down."""


class KeyConflict(Refused):
    """The owner has already used this key for a job with another spec."""


class CursorExpired(BrokerError):
    """Events after the cursor have been trimmed, so resuming from it would skip some."""


class Unreachable(BrokerError, ConnectionError):
    """Redis, or the worker that the request needs, does not answer."""

    exit_code = 3


class Timeout(BrokerError, TimeoutError):
    """The caller's `timeout` ran out. The jobs go on."""

    exit_code = 4


class JobFailed(BrokerError):
    """The job of an `Executor`'s call ended with no value and no exception to hand back."""


class _RefusedAsNotFound(Refused, NotFound):
    pass


class _RefusedAsInvalid(Refused, InvalidInput):
    exit_code = 1  # 2 says that nothing was sent.


_REFUSALS: dict[str, type[Refused]] = {
    "NotFound": _RefusedAsNotFound,
    "InvalidCommand": _RefusedAsInvalid,
    "KeyConflict": KeyConflict,
}


def refusal(reason: str | None, message: str) -> Refused:
    """A worker's refusal is always a `Refused`, and also has the type that the worker raised."""
    return _REFUSALS.get(reason or "", Refused)(message)
