"""`pod_config` laid over a pod, by SkyPilot's rules: maps recurse and scalars replace."""

from copy import deepcopy
from typing import Any

from workers.pods import naming

Manifest = dict[str, Any]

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
# Each of these has one source, so merging two would give an entry that Kubernetes refuses.
_SWAPPED_WHOLE = ("env", "volumes")
# What SkyPilot and Konduktor call the job's container.
_MAIN_ELSEWHERE = ("ray-node", "konduktor-container")


def merge(base: Manifest, over: Manifest) -> None:
    """Changes `base`, which afterwards shares nothing with `over`. A null removes a field."""
    for field, value in over.items():
        present = base.get(field)
        if value is None:
            base.pop(field, None)
        elif isinstance(value, dict):
            base[field] = present if isinstance(present, dict) else {}
            merge(base[field], value)
        elif isinstance(value, list) and isinstance(present, list) and field not in _REPLACED:
            for entry in value:
                _merge_entry(field, present, entry)
        else:
            base[field] = deepcopy(value)


def _merge_entry(field: str, entries: list[Any], entry: Any) -> None:
    key = _MATCHED_BY.get(field)
    if key is None or not isinstance(entry, dict):
        entries.append(deepcopy(entry))
        return
    if field == "containers" and entry.get("name") in (None, *_MAIN_ELSEWHERE):
        entry = entry | {"name": naming.MAIN}
    for place, other in enumerate(entries):
        if key in entry and other.get(key) == entry[key]:
            if field in _SWAPPED_WHOLE and (field == "env" or other.keys() != entry.keys()):
                entries[place] = {}
            merge(entries[place], entry)
            return
    entries.append({})
    merge(entries[-1], entry)
