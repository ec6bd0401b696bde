"""How a job's pods learn about the jobs that it ran after.

A short list travels in an annotation, so that the image needs no shell. The worker copies a long
list, and any outputs, as it copies uploads.
"""

from broker.types import Json
from workers.manifests import variables
from workers.manifests.base_pod import main_container
from workers.manifests.code import FILES_VOLUME
from workers.manifests.inputs import PodInputs
from workers.manifests.volumes import add_volume

PLACE = "upstream"
"""In the volume of the job's files."""
LIST, OUTPUTS = "jobs.json", "outputs"

_ANNOTATION = "broker/upstream"
_VOLUME = "broker-upstream"
_FOLDER = "/var/run/broker/upstream"
_MAX_IDS_IN_A_VARIABLE = 1000


def tell_of_upstream(pod: Json, inputs: PodInputs) -> None:
    if not (upstream := inputs.upstream):
        return
    main = main_container(pod)
    told = {"BROKER_UPSTREAM": f"{_FOLDER}/{LIST}"}
    if len(upstream.ids) <= _MAX_IDS_IN_A_VARIABLE:
        told["BROKER_UPSTREAM_IDS"] = " ".join(upstream.ids)
    if inputs.spec.upstream_outputs:
        told["BROKER_UPSTREAM_OUTPUTS"] = f"{_FOLDER}/{OUTPUTS}"
    mount = {"name": FILES_VOLUME, "mountPath": _FOLDER, "subPath": PLACE}
    if not upstream.is_copied:
        pod["metadata"].setdefault("annotations", {})[_ANNOTATION] = upstream.listing.decode()
        field = {"fieldPath": f"metadata.annotations['{_ANNOTATION}']"}
        add_volume(pod, _VOLUME, {"downwardAPI": {"items": [{"path": LIST, "fieldRef": field}]}})
        mount = {"name": _VOLUME, "mountPath": _FOLDER}
    main["volumeMounts"] = [*(main.get("volumeMounts") or ()), mount]
    main["env"] = variables.merged(variables.plain(told), main["env"])
