"""What a check finds."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    problem: str
    remedy: str
    severity: Literal["error", "warning"] = "error"


@dataclass
class Report:
    """Of Redis, or of one context. `facts` is what was learnt on the way."""

    kind: Literal["redis", "context"]
    name: str
    reachable: bool = False
    facts: dict[str, object] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not any(each.severity == "error" for each in self.findings)
