"""How long a pod has between SIGTERM and SIGKILL: the job's `grace_period`, under the cap."""

import math

from broker.types import Json
from workers.manifests import variables
from workers.manifests.base_pod import main_container
from workers.manifests.buckets import UPLOAD_SECONDS
from workers.manifests.inputs import PodInputs
from workers.manifests.naming import MOUNTER

_FIELD = "terminationGracePeriodSeconds"
_KUBERNETES_DEFAULT = 30
# With 0, Kubernetes would not wait for the node to confirm that the pod has stopped.
_MIN_SECONDS = 1
# Without it, torchrun kills its workers after 30 seconds, whatever the pod's period is.
_TORCHRUN = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"


def set_grace_period(pod: Json, inputs: PodInputs) -> None:
    spec, asked = pod["spec"], inputs.spec.grace_period
    cap = inputs.config.policy.max_grace_period
    to_save = None
    if asked is not None:
        to_save = max(math.ceil(asked), _MIN_SECONDS)
        # The same period limits a mount's last upload, also after a job that has succeeded.
        spec[_FIELD] = max(to_save, UPLOAD_SECONDS) if _has_mount(spec) else to_save
    period = _KUBERNETES_DEFAULT if spec.get(_FIELD) is None else spec[_FIELD]
    if cap is not None and period > cap:
        spec[_FIELD] = math.floor(cap)
        to_save = min(to_save or period, spec[_FIELD])
    main = main_container(pod)
    if to_save and all(each["name"] != _TORCHRUN for each in main["env"]):
        main["env"] += variables.plain({_TORCHRUN: to_save})


def _has_mount(spec: Json) -> bool:
    return any(each["name"].startswith(MOUNTER) for each in spec.get("initContainers") or ())
