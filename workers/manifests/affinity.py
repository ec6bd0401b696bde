"""Keeping the unpinned ranks of a gang together, by pod affinity or by Kueue's annotations."""

from broker.types import Json
from workers.accelerators.spellings import expression
from workers.manifests import naming
from workers.manifests.inputs import PodInputs
from workers.manifests.kueue import is_for_kueue, set_topology
from workers.manifests.merging import merge

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_MAX_WEIGHT = 100


def keep_together(pod: Json, inputs: PodInputs) -> None:
    if not (affinity := inputs.affinity):
        return
    if is_for_kueue(pod, inputs):
        set_topology(pod, affinity.required, inputs.config.settings.topology)
        return
    labels = pod["metadata"]["labels"]
    peers = {
        "matchLabels": {key: labels[key] for key in (naming.INSTALL, naming.JOB, naming.ATTEMPT)}
    }

    def beside_peers(key: str) -> Json:
        return {"labelSelector": peers, "topologyKey": key}

    near = [{"weight": _MAX_WEIGHT, "podAffinityTerm": beside_peers(k)} for k in affinity.preferred]
    terms = {_REQUIRED: list(map(beside_peers, affinity.required)), _PREFERRED: near}
    if terms := {kind: each for kind, each in terms.items() if each}:
        merge(pod["spec"], {"affinity": {"podAffinity": terms}})
    # Only a preference, since a volume that the worker knows nothing of may be somewhere else.
    if towards := [expression(key, "In", value) for key, value in affinity.towards.items()]:
        first = {"weight": _MAX_WEIGHT, "preference": {"matchExpressions": towards}}
        merge(pod["spec"], {"affinity": {"nodeAffinity": {_PREFERRED: [first]}}})
