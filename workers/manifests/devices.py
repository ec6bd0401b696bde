"""Asking Kubernetes for a pod's accelerators: from a device plugin, or with a ResourceClaim."""

from broker.types import Json
from workers.accelerators.dra import DeviceKind, needs_claim
from workers.accelerators.offers import Device
from workers.manifests.base_pod import main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.owned_objects import labels_of
from workers.placement.devices import CLAIMED_DEVICES

_CLAIM = "broker-gpus"


def request_device(pod: Json, device: Device) -> None:
    resources, metadata = main_container(pod).setdefault("resources", {}), pod["metadata"]
    if needs_claim(device.resource):
        claim = {"name": _CLAIM, "resourceClaimName": metadata["name"]}
        pod["spec"]["resourceClaims"] = [*(pod["spec"].get("resourceClaims") or ()), claim]
        resources["claims"] = [*(resources.get("claims") or ()), {"name": _CLAIM}]
        claimed = {CLAIMED_DEVICES: f"{device.count} {device.resource}"}
        metadata["annotations"] = (metadata.get("annotations") or {}) | claimed
    else:
        for bound in ("requests", "limits"):
            resources.setdefault(bound, {})[device.resource] = str(device.count)


def claim_for(inputs: PodInputs, device: Device | None) -> Json | None:
    """The ResourceClaim that the pod needs, if any."""
    if not (device and (kind := DeviceKind.of_resource(device.resource))):
        return None
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "name": inputs.pod_name,
            "namespace": inputs.config.namespace,
            "labels": labels_of(inputs),
        },
        "spec": {
            "devices": {"requests": [{"name": "gpus", "exactly": kind.request(device.count)}]}
        },
    }
