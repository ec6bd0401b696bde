"""What the pods of a multi-node job need beyond a single pod. It takes no DNS and no CRD.

Once every rank has an address, the worker writes them all into each pod's annotations. An init
container waits to see that, and only then does the kubelet fill in `main`'s variables.
"""

from collections.abc import Sequence
from copy import deepcopy

from broker.types import Json
from workers.manifests import naming, variables
from workers.manifests.base_pod import main_container
from workers.manifests.helpers import amounts_like, helper_like
from workers.manifests.inputs import PodInputs
from workers.manifests.kueue import is_for_kueue, join_pod_group
from workers.manifests.rules.sizing import SMALL

_PEERS_FOLDER = "/var/run/broker/peers"
_SIGNALS_FOLDER = "/var/run/broker/signals"


def peer_annotations(addresses: Sequence[str]) -> dict[str, str]:
    """The annotations that let the ranks start."""
    return {
        naming.PEER_LINES: "\n".join(addresses),
        naming.PEER_LIST: ",".join(addresses),
        naming.FIRST_PEER: addresses[0],
    }


def join_gang(pod: Json, inputs: PodInputs) -> None:
    spec, main = pod["spec"], main_container(pod)
    field = {"fieldPath": f"metadata.annotations['{naming.PEER_LINES}']"}
    peers = {"downwardAPI": {"items": [{"path": "addresses", "fieldRef": field}]}}
    volumes = [{"name": "broker-peers", **peers}]

    # An image that is run by `command` may have no shell.
    image = inputs.config.default_image if inputs.spec.command else main["image"]
    waiter = helper_like(main, naming.PEERS, image, "BROKER_PEERS", "broker-peers", _PEERS_FOLDER)
    waiter["resources"] = amounts_like(main, None)
    # The kubelet can see the waiter end while it still works from its older copy of the pod, and
    # would then leave `main`'s addresses empty. One more step makes it take up the new copy.
    again = deepcopy(waiter) | {"name": "confirm-peers"}
    spec["initContainers"] = [*(spec.get("initContainers") or ()), waiter, again]

    if not inputs.spec.command:
        volumes.append({"name": "broker-signals", "emptyDir": {}})
        done = helper_like(
            main, naming.DONE, image, "BROKER_SIGNALS", "broker-signals", _SIGNALS_FOLDER
        )
        done["resources"] = amounts_like(main, SMALL)
        if is_for_kueue(pod, inputs):
            # A pod with an ended container is not Ready, and Kueue evicts a group for that.
            spec["initContainers"].append(done | {"restartPolicy": "Always"})
        else:
            spec["containers"].append(done)
        main["env"] = variables.merged(main["env"], done["env"])
        main["volumeMounts"] = [*(main.get("volumeMounts") or ()), *done["volumeMounts"]]
    spec["volumes"] = [*(spec.get("volumes") or ()), *volumes]

    annotations = pod["metadata"].setdefault("annotations", {})
    annotations["kubectl.kubernetes.io/default-container"] = naming.MAIN
    if is_for_kueue(pod, inputs):
        join_pod_group(pod, inputs)
