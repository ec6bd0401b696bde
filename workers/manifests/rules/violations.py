"""The rule of its namespace that a job's pod cannot meet, with the remedy."""

from collections.abc import Iterator
from decimal import Decimal

from broker.model.gpu_names import ANY_GPU
from broker.model.quantities import format_bytes
from broker.types import Json
from workers.accelerators.offers import AcceleratorRequest, is_accelerator
from workers.manifests import naming
from workers.manifests.inputs import PodInputs
from workers.manifests.rules.facts import CLAIM, CONTAINER, DISK, MAX, POD, ClusterFacts
from workers.manifests.rules.quotas import counts, quotas_on, total_of
from workers.manifests.rules.security import forbidden_in
from workers.manifests.rules.sizing import amount_in, claims_of, containers_of
from workers.placement.requests import CPU, MEMORY, PODS, amounts_of, requests_of

_FIELDS = {CPU: "resources.cpus", MEMORY: "resources.memory", DISK: "resources.disk_size"}
_IGNORE_DISK = " or to set kubernetes.ignore_disk_size"
_STORAGE = "storage"


def as_admitted(spec: Json, facts: ClusterFacts) -> Json:
    """The pod's spec with what admission will add to it."""
    added = facts.mutations
    return spec | {
        "containers": [*spec["containers"], *added.containers],
        "initContainers": [*added.init_containers, *(spec.get("initContainers") or ())],
        "tolerations": [*(spec.get("tolerations") or ()), *added.tolerations],
        "overhead": spec.get("overhead") or added.overhead,
    }


def violation_of(pod: Json, inputs: PodInputs) -> str | None:
    """`pod` has been sized and secured. It may still lack its accelerator."""
    facts, spec = inputs.facts, pod["spec"]
    if refusal := _of_security(spec, facts):
        return refusal
    if not (facts.ranges or facts.quotas):
        return None
    spec = _with_accelerator(as_admitted(spec, facts), inputs)
    return next(_of_ranges(spec, facts), None) or next(
        _of_quotas(spec, facts, inputs.spec.num_nodes), None
    )


def _of_security(spec: Json, facts: ClusterFacts) -> str | None:
    level = facts.security_level
    if not (forbidden := list(dict.fromkeys(forbidden_in(spec, level)))):
        return None
    rule = f"the namespace enforces the Pod Security level {level}, which forbids"
    if any(each["name"].startswith(naming.MOUNTER) for each in containers_of(spec)):
        return (
            f"{rule} the privileged sidecar that mounts a bucket. Write mode: COPY, or ask an "
            "administrator to add the bucket to kubernetes.data.bucket_claims"
        )
    return (
        f"{rule} {', '.join(forbidden[:5])[:300]}. Take that out of pod_config, or ask an "
        "administrator for a namespace that allows it"
    )


def _with_accelerator(spec: Json, inputs: PodInputs) -> Json:
    """Unchanged if the job takes any vendor's, since then the node decides on the resource."""
    if not inputs.option.accelerator:
        return spec
    wanted = AcceleratorRequest.of(inputs.option.accelerator)
    if wanted.model in (None, ANY_GPU) and not wanted.vendor:
        return spec
    device = wanted.guess()

    def equipped(main: Json) -> Json:
        given, more = main.get("resources") or {}, {device.resource: str(device.count)}
        bounds = {each: (given.get(each) or {}) | more for each in ("requests", "limits")}
        return main | {"resources": bounds}

    containers = [equipped(c) if c["name"] == naming.MAIN else c for c in spec["containers"]]
    return spec | {"containers": containers}


def _of_ranges(spec: Json, facts: ClusterFacts) -> Iterator[str]:
    spec = spec | {"overhead": None}  # A quota counts it, and a LimitRange does not.
    for rule in (each for each in facts.ranges if each.field == MAX):
        resource, asked = rule.resource, {}
        if rule.kind == CONTAINER:
            asked = {
                f"the container {each['name'][:63]}": amount_in(each, bound, resource) or 0
                for each in containers_of(spec)
                for bound in ("requests", "limits")
                if (amount_in(each, bound, resource) or 0) > rule.amount
            }
        elif rule.kind == POD:
            asked = {"the pod": max(_total(spec, b, resource) for b in ("requests", "limits"))}
        elif rule.kind == CLAIM:
            asked = {"a volume": max(_claimed(spec), default=0)}
        for subject, amount in asked.items():
            if amount > rule.amount:
                needs = f"{subject} needs {_text(resource, amount)}"
                yield f"{rule}, and {needs}. {_remedy(resource, 'max')}"


def _of_quotas(spec: Json, facts: ClusterFacts, ranks: int) -> Iterator[str]:
    """Only what could not run even in an empty namespace."""
    resources = {key.removeprefix("requests.").removeprefix("limits.") for key, *_ in facts.quotas}
    used = [
        (quota, resource, _total(spec, bound, resource))
        for resource in sorted(resources - {PODS, _STORAGE})
        for bound in ("requests", "limits")
        # Kubernetes counts an extended resource only under `requests.`.
        for quota in quotas_on(spec, facts, bound, resource, surely=True)
        if "/" not in resource or quota.key.startswith("requests.")
    ]
    claims = _claimed(spec)
    others = {
        **dict.fromkeys((PODS, "count/pods"), (PODS, 1)),
        "requests.storage": (_STORAGE, sum(claims)),
        "persistentvolumeclaims": ("claims", len(claims)),
    }
    used += [
        (quota, *others[quota.key])
        for quota in facts.quotas
        if quota.key in others and counts(quota, spec, facts, surely=True)
    ]
    for quota, resource, each in used:
        total = total_of(quota, resource)
        # No pods at all is how administrators pause a namespace.
        if total is not None and each * ranks > total and (resource, total) != (PODS, 0):
            subject = "the job needs" if ranks == 1 else f"the job's {ranks} pods need"
            needs = f"{subject} {_text(resource, each * ranks)}"
            yield f"{quota}, and {needs}. {_remedy(resource, 'quota', ranks)}"


def _total(spec: Json, bound: str, resource: str) -> int:
    def by_limits(holder: Json) -> Json:
        return holder | {"resources": {"limits": (holder.get("resources") or {}).get("limits")}}

    if bound == "limits":
        kinds = ("containers", "initContainers")
        shared = (spec.get("resources") or {}).get("limits")
        spec = spec | {kind: [by_limits(each) for each in spec[kind]] for kind in kinds}
        spec["resources"] = {"requests": shared}
    return dict(requests_of(spec)).get(resource, 0)


def _claimed(spec: Json) -> list[int]:
    return [amounts_of(each["resources"]["requests"])[_STORAGE] for each in claims_of(spec)]


def _text(resource: str, amount: int) -> str:
    if resource == CPU:
        return str(Decimal(amount) / 1000)
    return format_bytes(amount) if resource in (MEMORY, DISK, _STORAGE) else str(amount)


def _remedy(resource: str, rule: str, ranks: int = 1) -> str:
    fields = _FIELDS | {_STORAGE: "the size under volumes", "claims": "the number of volumes"}
    field = "resources.accelerators" if is_accelerator(resource) else fields.get(resource)
    lower = " or ".join(filter(None, (field, "num_nodes" if ranks > 1 else None)))
    ask = f"ask an administrator to raise the {rule}{_IGNORE_DISK if resource == DISK else ''}"
    return f"Lower {lower or 'it in pod_config'}, or {ask}"
