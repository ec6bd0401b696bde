"""`network_presets`: what `network_tier: best` adds to a pod on each kind of node."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal

import yaml
from pydantic import Field

from broker.model.base import Input, LabelKey, Name, Text, VariableName
from broker.model.pod_config import PodConfig


class NetworkPreset(Input):
    """One kind of fast network. A node has it if it has the `resource` and one of the `labels`."""

    enabled: bool = True
    labels: tuple[Name, ...] = Field((), description="Patterns such as KEY or KEY=VALUE.")
    resource: LabelKey | None = Field(None, description="The network cards' extended resource.")
    amount: Literal["share"] | Annotated[int, Field(ge=1)] = Field(
        "share", description="For each pod. A share is as large as its part of the node's GPUs."
    )
    whole_node: bool = Field(False, description="Only for pods that take all of a node's GPUs.")
    topology: LabelKey | None = Field(None, description="The level beyond which it does not reach.")
    envs: dict[VariableName, Text] = Field(default_factory=dict, description="A job's own win.")
    pod_config: PodConfig = Field(default_factory=dict, description="policy must allow all of it.")


def presets_with(overrides: Mapping[str, NetworkPreset]) -> dict[str, NetworkPreset]:
    """In the order in which they are tried: the administrator's new ones, and then ours."""
    presets = {name: each for name, each in overrides.items() if name not in _shipped()}
    for name, ours in _shipped().items():
        theirs = overrides.get(name, ours)
        changes = {field: getattr(theirs, field) for field in theirs.model_fields_set}
        presets[name] = ours.model_copy(update=changes | {"envs": ours.envs | theirs.envs})
    return {name: each for name, each in presets.items() if each.enabled}


def check_presets(presets: dict[str, NetworkPreset]) -> dict[str, NetworkPreset]:
    for name, each in presets_with(presets).items():
        if not (each.labels or each.resource):
            raise ValueError(
                f"{name} needs labels or a resource, by which its nodes are known. "
                f"The presets that exist already are {', '.join(_shipped())}"
            )
    return presets


@cache
def _shipped() -> dict[str, NetworkPreset]:
    found = yaml.safe_load(files(__package__).joinpath("network-presets.yaml").read_text())
    return {name: NetworkPreset.model_validate(each) for name, each in found.items()}
