"""GPUs that a node publishes in ResourceSlices, for Dynamic Resource Allocation (DRA).

Placement counts them like any other resource of the node. So each kind gets a resource name of our
own, which no cluster ever sees: a pod asks for such GPUs with a ResourceClaim.
"""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from broker.model import gpu_names
from broker.types import Json
from workers.accelerators.offers import AcceleratorOffer

_PREFIX = "dra"
# By driver and by a device's `type`, the DeviceClass that the driver's chart installs for it.
_CLASSES = {
    ("gpu.nvidia.com", "gpu"): "gpu.nvidia.com",
    ("gpu.nvidia.com", "mig"): "mig.nvidia.com",
    ("gpu.amd.com", "amdgpu"): "gpu.amd.com",
}
_VENDORS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}


class DeviceKind(NamedTuple):
    """Devices of which any one would do for a pod. `profile` is that of a MIG device."""

    driver: str
    type: str
    profile: str
    product: str

    @classmethod
    def of(cls, driver: str, device: Json) -> "DeviceKind | None":
        """For a device of a ResourceSlice. None if it is no GPU that we know."""
        attributes = device.get("attributes") or {}

        def text(name: str) -> str:
            value = attributes.get(name) or attributes.get(f"{driver}/{name}") or {}
            return str(value.get("string", ""))

        kind = cls(driver, text("type"), text("profile"), text("productName"))
        return kind if (driver, kind.type) in _CLASSES else None

    @classmethod
    def of_resource(cls, resource: str) -> "DeviceKind | None":
        prefix, *parts = resource.split(":", 4)
        return cls(*parts) if prefix == _PREFIX and parts else None

    @property
    def resource(self) -> str:
        return ":".join((_PREFIX, *self))

    def request(self, count: int) -> Json:
        """What a ResourceClaim says to get that many."""
        wanted = {"productName": self.product, "profile": self.profile}
        own = f"device.attributes['{self.driver}']"
        tests = [
            f"has({own}.{name}) && {own}.{name} == {orjson.dumps(value).decode()}"
            for name, value in wanted.items()
            if value
        ]
        return {
            "deviceClassName": _CLASSES[self.driver, self.type],
            "allocationMode": "ExactCount",
            "count": count,
            "selectors": [{"cel": {"expression": each}} for each in tests],
        }


def needs_claim(resource: str) -> bool:
    return DeviceKind.of_resource(resource) is not None


def claimable_offers(installed: Mapping[str, int]) -> tuple[AcceleratorOffer, ...]:
    """The offers among a node's resources that a pod gets by a claim."""
    offers = []
    for resource, count in sorted(installed.items()):
        if kind := DeviceKind.of_resource(resource):
            model = gpu_names.canonical(kind.product + (kind.profile and f"-MIG-{kind.profile}"))
            memory = gpu_names.memory_gb(model) or 0
            offers.append(
                AcceleratorOffer(resource, model, _VENDORS[kind.driver], count, (), memory)
            )
    return tuple(offers)
