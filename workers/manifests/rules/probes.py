"""The pods that are sent as dry runs to find a namespace's rules, and what the answers teach.

Only a probe's refusal is ever read for rules. A job's refusal can quote the job's own text.
"""

import re
from dataclasses import replace

from broker.model.job import JobSpec
from broker.model.options import options_of
from broker.model.pod_config import KUEUE_LABEL
from broker.types import Json
from workers.config.context import OWN_ACCOUNT, ContextConfig
from workers.manifests.base_pod import main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.rules.facts import (
    CONTAINER,
    DEFAULT_LIMIT,
    DEFAULT_REQUEST,
    DISK,
    MAX,
    MIN,
    RATIO,
    ClusterFacts,
    Mutations,
    QuotaRule,
    RangeRule,
)
from workers.manifests.rules.sizing import containers_of
from workers.placement.requests import CPU, MEMORY

ISTIO_PROXY = "istio-proxy"

_NOTHING = dict.fromkeys((CPU, MEMORY, DISK), "0")
_TOO_MUCH = {CPU: "1000000", MEMORY: "1P", DISK: "1P"}
_KUEUE_GATE = {"name": "kueue.x-k8s.io/admission"}

_RULE = r"(?P<resource>[\w./-]+) {} per (?P<kind>Container|Pod) is (?P<quantity>\d+(?:\.\d+)?\w*)"
_RANGE_RULES = {
    MIN: re.compile("minimum " + _RULE.format("usage")),
    MAX: re.compile("maximum " + _RULE.format("usage")),
    RATIO: re.compile(_RULE.format("max limit to request ratio")),
}
_DEFAULT = re.compile(r"must be less than or equal to ([\w-]+) limit(?: of (\d+(?:\.\d+)?\w*))?")
_QUOTA = re.compile(r"failed quota: (\S+): must specify (.*)")
_QUOTA_KEY = re.compile(r"(?:^|[;,] ?)((?:limits\.|requests\.)?(?:cpu|memory))\b")
_LEVEL = re.compile(r'violates PodSecurity "(baseline|restricted):')


def sample_pod(config: ContextConfig, facts: ClusterFacts) -> Json:
    """The pod of a tiny job, so that it passes even a quota that is nearly full."""
    spec = JobSpec(run="true", resources={"cpus": 0.01, "memory": "16Mi+"})
    inputs = PodInputs(config, "probe", spec, options_of(spec.resources)[0], facts=facts)
    return for_dry_run(final_pod(inputs, None, None))


def for_dry_run(pod: Json) -> Json:
    if pod["spec"].get("serviceAccountName") == OWN_ACCOUNT:
        del pod["spec"]["serviceAccountName"]  # The worker may have yet to make it.
    return pod


def with_host_port(pod: Json) -> Json:
    """The mildest thing that `baseline` forbids, since a sample pod breaks no rule of that."""
    main_container(pod)["ports"] = [{"containerPort": 65535, "hostPort": 65535}]
    return pod


EXTREMES: tuple[Json, ...] = (
    {"requests": _TOO_MUCH},
    {"requests": _NOTHING, "limits": _NOTHING},
    {"requests": _TOO_MUCH, "limits": _TOO_MUCH},
)
"""Resources whose refusals name the default limits, the minimums and ratios, and the maximums."""


def with_resources(pod: Json, resources: Json) -> Json:
    main_container(pod)["resources"] = resources
    return pod


def after_refusal(facts: ClusterFacts, message: str) -> ClusterFacts:
    ranges = [
        RangeRule(field=field, **found.groupdict())
        for field, pattern in _RANGE_RULES.items()
        for found in pattern.finditer(message)
    ]
    # Older versions of Kubernetes do not give the amount. With 0, each limit equals its request.
    ranges += [
        RangeRule(CONTAINER, DEFAULT_LIMIT, resource, quantity or "0")
        for resource, quantity in _DEFAULT.findall(message)
    ]
    if quota := _QUOTA.search(message):
        known = {(each.key, each.source) for each in facts.quotas}
        keys = [key for key in _QUOTA_KEY.findall(quota[2]) if (key, quota[1]) not in known]
        quotas = (*facts.quotas, *(QuotaRule(key, None, quota[1]) for key in keys))
        facts = replace(facts, quotas=quotas)
    if level := _LEVEL.search(message):
        strict = "restricted" in (level[1], facts.security_level)
        facts = replace(facts, security_level="restricted" if strict else "baseline")
    return _with_ranges(facts, ranges)


def after_admission(facts: ClusterFacts, sent: Json, admitted: Json) -> ClusterFacts:
    before, after = (main_container(each).get("resources") or {} for each in (sent, admitted))
    # A webhook may derive its CPU and memory limits from the requests, so they are no defaults.
    defaults = [
        RangeRule(CONTAINER, field, resource, quantity)
        for field, bound in ((DEFAULT_LIMIT, "limits"), (DEFAULT_REQUEST, "requests"))
        for resource, quantity in (after.get(bound) or {}).items()
        if resource not in (CPU, MEMORY, *(before.get(bound) or ()))
    ]
    mutations = _mutations(sent, admitted)
    istio = facts.istio or any(each["name"] == ISTIO_PROXY for each in mutations.containers)
    return replace(_with_ranges(facts, defaults), istio=istio, mutations=mutations)


def gained_limits(sent: Json, admitted: Json) -> bool:
    before, after = (
        (main_container(each).get("resources") or {}).get("limits") or {}
        for each in (sent, admitted)
    )
    return bool(after.keys() - before.keys())


def _with_ranges(facts: ClusterFacts, found: list[RangeRule]) -> ClusterFacts:
    known = {each._replace(source="") for each in facts.ranges}
    return replace(facts, ranges=(*facts.ranges, *sorted(set(found) - known)))


def _mutations(sent: Json, admitted: Json) -> Mutations:
    ours, spec = sent["spec"], admitted["spec"]
    names = {each["name"] for each in containers_of(ours)}

    def added(kind: str) -> tuple[Json, ...]:
        return tuple(
            {
                field: each[field]
                for field in ("name", "resources", "restartPolicy")
                if field in each
            }
            for each in spec.get(kind) or ()
            if each["name"] not in names
        )

    def assigned(field: str) -> int | None:
        before, after = (
            {**(p["spec"].get("securityContext") or {}), **_main_security(p)}.get(field)
            for p in (sent, admitted)
        )
        return after if before is None else None

    return Mutations(
        containers=added("containers"),
        init_containers=added("initContainers"),
        overhead=spec.get("overhead"),
        tolerations=tuple(
            each
            for each in spec.get("tolerations") or ()
            if "tolerationSeconds" not in each and each not in (ours.get("tolerations") or ())
        ),
        priority_class=spec.get("priorityClassName") or "",
        assigns_user=assigned("runAsUser") is not None,
        fs_group=assigned("fsGroup"),
        kueue=KUEUE_LABEL not in sent["metadata"]["labels"]
        and _KUEUE_GATE in (spec.get("schedulingGates") or ()),
    )


def _main_security(pod: Json) -> Json:
    return main_container(pod).get("securityContext") or {}
