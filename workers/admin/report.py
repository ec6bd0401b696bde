"""The results of `broker check`."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One problem that a check found, and how to fix it."""

    problem: str
    remedy: str
    severity: Literal["error", "warning"] = "error"


@dataclass
class Report:
    """The result of checking Redis or one context. `facts` holds what the check learnt."""

    kind: Literal["redis", "context"]
    name: str
    reachable: bool = False
    facts: dict[str, object] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not any(each.severity == "error" for each in self.findings)
