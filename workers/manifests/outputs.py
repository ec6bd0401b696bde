"""How a job's outputs outlive `main`.

As it exits, `main` packs them into a volume. A small container keeps the pod until the worker has
read that volume.
"""

from broker.types import Json
from workers.manifests import naming, variables
from workers.manifests.base_pod import main_container
from workers.manifests.helpers import amounts_like, helper_like
from workers.manifests.inputs import PodInputs
from workers.manifests.rules.sizing import SMALL
from workers.manifests.volumes import add_volume

_VOLUME = "broker-outputs"
_FOLDER = "/var/run/broker/outputs"
_BLOCK_BYTES = 512  # the unit of `ulimit -f`
_SECONDS_WITHOUT_A_WORKER = 3600


def keep_outputs(pod: Json, inputs: PodInputs) -> None:
    if not inputs.spec.outputs:
        return
    main, settings = main_container(pod), inputs.config.artifacts
    holder = helper_like(main, naming.COLLECTION, main["image"], "BROKER_PACKED", _VOLUME, _FOLDER)
    holder["command"] += ["sh", str(_SECONDS_WITHOUT_A_WORKER + round(settings.collect_timeout))]
    holder["resources"] = amounts_like(main, SMALL)
    packing = {
        "BROKER_PACKED": _FOLDER,
        "BROKER_OUTPUTS": "\t".join(inputs.spec.outputs),
        "BROKER_OUTPUT_BLOCKS": settings.job_limit // _BLOCK_BYTES + 1,
    }
    holder["env"] += variables.plain({"NVIDIA_VISIBLE_DEVICES": "void"})
    main["env"] = variables.merged(main["env"], variables.plain(packing))
    main["volumeMounts"] = [*(main.get("volumeMounts") or ()), *holder["volumeMounts"]]
    add_volume(pod, _VOLUME, {"emptyDir": {}})
    # First, so that it has started by the time that even the shortest job ends.
    pod["spec"]["containers"].insert(0, holder)
    annotations = pod["metadata"].setdefault("annotations", {})
    annotations["kubectl.kubernetes.io/default-container"] = naming.MAIN
