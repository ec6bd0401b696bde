"""The errors of calls to Kubernetes. None holds a token, a key or a request's body."""

from broker.types import Json


class KubeError(Exception):
    """The base of this package's errors. Its text is written for people."""


class ApiError(KubeError):
    """The server answered, with a status other than 2xx.

    `reason` is the word in its Status object, such as `AlreadyExists`. It is empty where the
    answer was no Status, as when a load balancer answers in the server's place.
    """

    def __init__(
        self,
        status: int,
        reason: str = "",
        message: str = "",
        details: Json | None = None,
    ) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        heading = f"{self.status} {self.reason or 'from the server'}"
        return f"{heading}: {self.message}" if self.message else heading


class NoAnswer(KubeError):
    """The connection failed or timed out. The request may or may not have been applied.

    `tls` says that a certificate was the cause, and `strict` that only `strict_tls` refuses it.
    """

    def __init__(self, message: str, *, tls: bool = False, strict: bool = False) -> None:
        super().__init__(message)
        self.tls = tls
        self.strict = strict


class CredentialError(KubeError):
    """The context cannot be used as it stands. The text says what to do about it."""
