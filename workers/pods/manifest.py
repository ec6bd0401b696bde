"""A job's pod, in two steps: the draft that the fit check reads, and that draft given its place."""

from typing import Any

from workers.placement.accelerators import Device, Wish
from workers.placement.demand import SPOT_LABELS, tolerations_for
from workers.placement.spellings import Labels, rules_against_slices, spellings_of
from workers.pods import naming, templating, variables
from workers.pods.order import PodOrder

Manifest = dict[str, Any]

_TEMPLATE = templating.FOLDER / "pod.json.j2"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def draft_pod(order: PodOrder) -> Manifest:
    """Without the accelerator, whose resource and labels depend on the node."""
    site, spec = order.site, order.spec
    about = {"broker/owner": order.owner, "broker/name": spec.name, "broker/group": spec.group}
    pod = templating.render(
        _TEMPLATE,
        annotations={name: value for name, value in about.items() if value},
        service_account=site.settings.service_account(site.context),
        node_selector=spec.node_selector,
        tolerations=[each.model_dump(exclude_none=True) for each in spec.tolerations],
        image=order.option.image_in(site.context) or site.default_image,
        command=_command(order),
        env=variables.built_in(order),
        resources=_resources(order),
        result_path=variables.RESULT_PATH,
    )
    main = main_container(pod)
    main["env"] = variables.merged(main.get("env") or (), variables.own(order))
    return pod


def final_pod(
    order: PodOrder, device: Device | None, node: str | None, *, nvidia_runtime: bool = False
) -> Manifest:
    """Pinned to `node` by affinity, so that kube-scheduler still has the last word."""
    pod = draft_pod(order)
    _identify(pod, order)
    spec = pod["spec"]
    spec["tolerations"] = [
        *(spec.get("tolerations") or ()),
        *tolerations_for(device, order.option.spot),
    ]
    if device:
        resources = main_container(pod).setdefault("resources", {})
        for bound in ("requests", "limits"):
            resources.setdefault(bound, {})[device.resource] = str(device.count)
        spec["nodeSelector"] = {**device.selector, **(spec.get("nodeSelector") or {})}
        if nvidia_runtime and device.vendor == "nvidia":
            spec.setdefault("runtimeClassName", "nvidia")
    if spec.get("runtimeClassName") == "":
        del spec["runtimeClassName"]
    if node:
        _require_one_of(spec, [{"metadata.name": [node]}], "matchFields")
        return pod
    if order.option.accelerator and not (device and device.selector):
        wish = Wish.of(order.option.accelerator)
        _require_one_of(spec, spellings_of(wish, order.site.settings.autoscaler))
    if order.option.spot:
        _require_one_of(spec, [{key: [value]} for key, value in SPOT_LABELS])
    if device and (rules := rules_against_slices(device)):
        _join_terms(spec, [rules], "matchExpressions")
    return pod


def placeholder_pod(order: PodOrder) -> Manifest:
    """Takes the pod's name and can never run, so that a create still on its way must fail."""
    pod: Manifest = {
        "metadata": {},
        "spec": {
            "schedulingGates": [{"name": "broker/fence"}],
            "automountServiceAccountToken": False,
            "containers": [
                {
                    "name": naming.MAIN,
                    "image": order.site.default_image,
                    "resources": _resources(order),
                }
            ],
        },
    }
    _identify(pod, order)
    return pod


def main_container(pod: Manifest) -> Manifest:
    containers: list[Manifest] = pod["spec"]["containers"]
    return next(each for each in containers if each["name"] == naming.MAIN)


def _identify(pod: Manifest, order: PodOrder) -> None:
    site, metadata = order.site, pod.setdefault("metadata", {})
    metadata["name"] = naming.pod_name(
        site.install, order.job_id, order.spec.name, order.attempt, order.rank
    )
    metadata["namespace"] = site.namespace
    metadata["finalizers"] = [*(metadata.get("finalizers") or ()), naming.FINALIZER]
    metadata["labels"] = (metadata.get("labels") or {}) | {
        naming.JOB: order.job_id,
        naming.ATTEMPT: str(order.attempt),
        naming.RANK: str(order.rank),
        naming.INSTALL: site.install,
    }
    # A restarted container would be a second run of the same attempt.
    pod["spec"]["restartPolicy"] = "Never"


def _command(order: PodOrder) -> list[str]:
    spec = order.spec
    entry = templating.script("entry.sh")
    words = spec.command or ("/bin/sh", "-c", entry, "broker", spec.setup or "", spec.run or "")
    return [variables.literal(word) for word in words]


def _resources(order: PodOrder) -> Manifest:
    option = order.option
    memory = str(option.memory)
    return {
        "requests": {"cpu": f"{option.millicpus}m", "memory": memory},
        "limits": {"memory": memory} if option.memory_is_limit else {},
    }


def _require_one_of(spec: Manifest, choices: list[Labels], kind: str = "matchExpressions") -> None:
    if not choices:
        return
    rules = [
        [{"key": key, "operator": "In", "values": values} for key, values in choice.items()]
        for choice in choices
    ]
    _join_terms(spec, rules, kind)


def _join_terms(spec: Manifest, rules: list[list[Manifest]], kind: str) -> None:
    """Terms are alternatives, so a new requirement has to join each of those already there."""
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault(_REQUIRED, {})
    required["nodeSelectorTerms"] = [
        term | {kind: [*(term.get(kind) or ()), *rule]}
        for term in required.get("nodeSelectorTerms") or [{}]
        for rule in rules
    ]
