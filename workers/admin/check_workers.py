"""Checking that the running workers agree on `policy`, which each reads from its own file."""

from collections.abc import Sequence

from workers.admin.report import Finding
from workers.config.policy import Policy
from workers.ledger.roster import RunningWorker, policy_fields


def policy_findings(workers: Sequence[RunningWorker], policy: Policy | None) -> list[Finding]:
    """Compares each worker with the checked file's `policy`, or with no file, with the others."""
    if policy is not None:
        source, wanted = "this file", policy_fields(policy)
    elif workers:
        policies = [each.policy for each in workers]
        usual = max(workers, key=lambda each: policies.count(each.policy))
        source, wanted = f"worker {usual.name}", usual.policy
    else:
        return []
    return [
        Finding(
            f"the policy of worker {worker.name} ({', '.join(worker.contexts)}) differs from that "
            f"of {source} in: {', '.join(names)}",
            "give every worker the same `policy`, and restart those whose file you change",
            "warning",
        )
        for worker in workers
        if (names := [n for n in wanted | worker.policy if wanted.get(n) != worker.policy.get(n)])
    ]
