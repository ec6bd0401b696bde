"""Which totals of a namespace's ResourceQuotas count a pod."""

from broker.types import Json
from workers.manifests.rules.facts import ClusterFacts, QuotaRule, Scope
from workers.placement.constraints import LabelRequirement
from workers.placement.requests import amounts_of


def quotas_on(
    spec: Json, facts: ClusterFacts, bound: str, resource: str, *, surely: bool
) -> list[QuotaRule]:
    """Those on the pod's `requests` or `limits`, and unless `surely` those that only may be."""
    keys = (f"{bound}.{resource}", resource if bound == "requests" else "")
    return [each for each in facts.quotas if each.key in keys and counts(each, spec, facts, surely)]


def counts(quota: QuotaRule, spec: Json, facts: ClusterFacts, surely: bool) -> bool:
    answers = [_in_scope(each, spec, facts) for each in quota.scopes]
    return all(answers) if surely else False not in answers


def total_of(quota: QuotaRule, resource: str) -> int | None:
    return None if quota.quantity is None else amounts_of({resource: quota.quantity})[resource]


def _in_scope(scope: Scope, spec: Json, facts: ClusterFacts) -> bool | None:
    """None where the jobs of one line can differ, as they do in having a timeout."""
    if scope.name == "PriorityClass":
        name = spec.get("priorityClassName") or facts.mutations.priority_class
        return LabelRequirement(*scope).holds({scope.name: name} if name else {})
    return {"BestEffort": False, "NotBestEffort": True}.get(scope.name)
