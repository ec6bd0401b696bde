"""Counting one context's calls to Kubernetes, and how they failed."""

from dataclasses import dataclass, field

FAILURES = ("no_answer", "credentials", "forbidden", "throttled", "server", "refused")

_BY_STATUS = {401: "credentials", 403: "forbidden", 429: "throttled"}
# Not found, already there, and a version too old: answers that the broker expects and acts on.
_ROUTINE = (404, 409, 410)


@dataclass
class RequestCounts:
    requests: int = 0
    errors: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FAILURES, 0))

    def failed(self, how: str) -> None:
        self.errors[how] += 1

    def answered(self, status: int) -> None:
        if status >= 400 and status not in _ROUTINE:
            self.failed(_BY_STATUS.get(status, "server" if status >= 500 else "refused"))
