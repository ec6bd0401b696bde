"""`pod_config` laid over a pod, by SkyPilot's rules: maps recurse and scalars replace."""

from copy import deepcopy
from typing import Any

from broker.types import Json
from workers.manifests import naming

# Lists whose entries are matched by a field. Those in neither table are appended to.
_MATCHED_BY = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
}
_REPLACED = ("command", "args", "imagePullSecrets")
# What SkyPilot and Konduktor call the job's container.
_MAIN_ELSEWHERE = ("ray-node", "konduktor-container")


def merge(base: Json, over: Json) -> None:
    """Changes `base`, which afterwards shares nothing with `over`. A null removes a field."""
    for field, value in over.items():
        present = base.get(field)
        if value is None:
            base.pop(field, None)
        elif isinstance(value, dict):
            base[field] = present if isinstance(present, dict) else {}
            merge(base[field], value)
        elif isinstance(value, list):
            base[field] = present if isinstance(present, list) and field not in _REPLACED else []
            _merge_entries(field, base[field], value)
        else:
            base[field] = value


def _merge_entries(field: str, entries: list[Any], more: list[Any]) -> None:
    known = {_identity(field, each): each for each in entries}
    for entry in more:
        if not isinstance(entry, dict):
            entries.append(deepcopy(entry))
            continue
        if field == "containers" and entry.get("name") in (None, *_MAIN_ELSEWHERE):
            entry = entry | {"name": naming.MAIN}
        identity = _identity(field, entry)
        if identity is None or identity not in known:
            known[identity] = {}
            entries.append(known[identity])
        match = known[identity]
        # These have one source each, and Kubernetes refuses an entry with two.
        if field == "env" or (field == "volumes" and match.keys() != entry.keys()):
            match.clear()
        merge(match, entry)


def _identity(field: str, entry: object) -> str | int | None:
    value = entry.get(_MATCHED_BY.get(field)) if isinstance(entry, dict) else None
    return value if isinstance(value, str | int) else None
