"""Asking Kubernetes for a pod's accelerators."""

from broker.types import Json
from workers.accelerators.offers import Device
from workers.manifests.base_pod import main_container


def request_device(pod: Json, device: Device) -> None:
    resources = main_container(pod).setdefault("resources", {})
    for bound in ("requests", "limits"):
        resources.setdefault(bound, {})[device.resource] = str(device.count)
