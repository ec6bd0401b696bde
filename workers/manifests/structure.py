"""The types of the fields of a pod that the broker reads. Kubernetes judges the rest."""

from typing import Any

from broker.model.problems import Path, Problem

# A dict is a map with those fields, where `*` stands for any. A list holds entries of one form.
_MAP: dict[str, Any] = {}
_TEXTS = {"*": str}
_RESOURCES = {"requests": _MAP, "limits": _MAP}
_SECURITY = {
    "capabilities": {"add": [str]},
    "supplementalGroups": [int],
    **dict.fromkeys(
        ("seLinuxOptions", "windowsOptions", "seccompProfile", "appArmorProfile"), _MAP
    ),
}
_CONTAINER = {
    "name": str,
    "image": str,
    "command": [str],
    "args": [str],
    "env": [{"name": str, "value": str}],
    "envFrom": [_MAP],
    "ports": [{"containerPort": int}],
    "resources": _RESOURCES,
    "securityContext": _SECURITY,
    "volumeMounts": [{"name": str, "mountPath": str}],
    "volumeDevices": [{"name": str}],
}
_VOLUME = {
    "name": str,
    "projected": {"sources": [_MAP]},
    "ephemeral": {"volumeClaimTemplate": {"spec": {"dataSource": _MAP, "dataSourceRef": _MAP}}},
    **dict.fromkeys(("hostPath", "persistentVolumeClaim", "image", "secret"), _MAP),
}
_REQUIREMENTS = [{"key": str, "operator": str, "values": [str]}]
_TERMS = {"nodeSelectorTerms": [{"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}]}
_POD = {
    "metadata": {"labels": _TEXTS, "annotations": _TEXTS, "finalizers": [str]},
    "spec": {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _TERMS}},
        "nodeSelector": _TEXTS,
        "overhead": _MAP,
        "resources": _RESOURCES,
        "securityContext": _SECURITY,
        "volumes": [_VOLUME],
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "ephemeralContainers": [_CONTAINER],
        "tolerations": [_MAP],
        "imagePullSecrets": [_MAP],
        "topologySpreadConstraints": [_MAP],
    },
}
_KINDS = {dict: "a map", list: "a list", str: "text", int: "a whole number"}


class WrongType(ValueError):
    """A field of a pod has the wrong type."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(str(Problem(path, message)))
        self.path = path
        self.message = message


def check_structure(value: object, form: Any = _POD, path: Path = ()) -> None:
    """Of a pod or a part of one. Any field may be null."""
    kind = form if isinstance(form, type) else type(form)
    if not isinstance(value, kind):
        raise WrongType(path, f"must be {_KINDS[kind]}")
    if isinstance(value, list):
        for place, entry in enumerate(value):
            check_structure(entry, form[0], (*path, place))
            if path[-1] in ("env", "volumes", "initContainers") and not entry.get("name"):
                raise WrongType((*path, place), "needs a name")
    elif isinstance(value, dict):
        for field, each in value.items():
            inner = form.get(field, form.get("*"))
            if each is not None and inner is not None:
                check_structure(each, inner, (*path, field))
