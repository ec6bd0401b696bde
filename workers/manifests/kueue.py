"""What Kueue needs of the pods that it admits."""

from collections.abc import Sequence

from broker.model.pod_config import KUEUE_LABEL
from broker.types import Json
from workers.manifests.inputs import PodInputs

_PREFIX = "kueue.x-k8s.io/"


def is_for_kueue(pod: Json, inputs: PodInputs) -> bool:
    """A LocalQueue called `default` takes the pods that name no queue."""
    return KUEUE_LABEL in pod["metadata"].get("labels", ()) or inputs.facts.mutations.kueue


def join_pod_group(pod: Json, inputs: PodInputs) -> None:
    """So that Kueue admits all the ranks together."""
    metadata = pod["metadata"]
    metadata["labels"] |= {
        f"{_PREFIX}pod-group-name": f"{inputs.job_id}-{inputs.attempt}",
        f"{_PREFIX}pod-group-pod-index": str(inputs.rank),
    }
    metadata["annotations"] |= {
        f"{_PREFIX}pod-group-total-count": str(inputs.spec.num_nodes),
        f"{_PREFIX}retriable-in-group": "false",
    }


def set_topology(pod: Json, required: Sequence[str], declared: Sequence[str]) -> None:
    """A preference needs declared levels, since Kueue admits none unless it has a Topology."""
    annotations = pod["metadata"]["annotations"]
    if any(
        key.startswith(f"{_PREFIX}podset-") and key.endswith("-topology") for key in annotations
    ):
        return
    if required:
        annotations[f"{_PREFIX}podset-required-topology"] = required[-1]
    elif declared:
        annotations[f"{_PREFIX}podset-preferred-topology"] = declared[-1]
