"""`node_shapes`: the nodes that an autoscaler can supply."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, model_validator

from broker.model.base import Input, LabelKey, LabelValue
from broker.model.options import options_of
from broker.model.resources import Accelerators, Cpus, InstanceType, Resources, Size
from workers.accelerators.offers import DECLARED_MODEL, AcceleratorRequest

# What a shape leaves unsaid is no obstacle.
_PLENTY = {"cpu": "100000", "memory": "1Ei", "ephemeral-storage": "1Ei"}


class Taint(Input):
    """A taint that nodes of this kind have."""

    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class NodeShape(Input):
    """What is allocatable on one kind of node. Text such as 8CPU--32GB--L4:1 will do too."""

    instance_type: InstanceType | None = None
    accelerators: Accelerators = ()
    cpus: Cpus | None = None
    memory: Size | None = None
    labels: dict[LabelKey, LabelValue] = {}  # noqa: RUF012 (pydantic copies it)
    taints: tuple[Taint, ...] = ()
    devices: dict[LabelKey, NonNegativeInt] = Field(
        default_factory=dict, description="Other extended resources, such as network cards."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"instance_type": value} if isinstance(value, str) else value

    def manifests(self) -> list[dict[str, Any]]:
        """Nameless, so that placement takes each for any number of nodes."""
        given = self.model_dump(exclude={"labels", "taints", "devices"})
        manifests = []
        for option in options_of(Resources.model_validate(given)):
            size = _PLENTY | {name: str(count) for name, count in self.devices.items()}
            labels = dict(self.labels)
            if self.cpus or self.instance_type:
                size["cpu"] = f"{option.millicpus}m"
            if self.memory or self.instance_type:
                size["memory"] = str(option.memory)
            if option.accelerator:
                device = AcceleratorRequest.of(option.accelerator).guess()
                size[device.resource] = str(device.count)
                labels[DECLARED_MODEL] = device.model
            manifests.append(
                {
                    "metadata": {"labels": {"kubernetes.io/os": "linux"} | labels},
                    "spec": {"taints": [taint.model_dump() for taint in self.taints]},
                    "status": {"allocatable": size},
                }
            )
        return manifests
