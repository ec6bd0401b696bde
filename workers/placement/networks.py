"""Which fast networks a job could have, by the presets that the nodes match."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from workers.config.networks import NetworkPreset
from workers.placement.constraints import LabelRequirement, Rule
from workers.placement.nodes import NodeInfo
from workers.placement.requests import plus
from workers.placement.requirements import PodRequirements
from workers.placement.topology import Topology


@dataclass(frozen=True)
class Network:
    """What one job gets of one preset. With no preset, `problem` says why its network is slow."""

    preset: str | None = None
    resource: str | None = None
    amount: int = 0
    label: LabelRequirement | None = None
    """What tells the preset's nodes from others, besides the resource."""
    within: str | None = None
    problem: str = ""

    def on_its_nodes(self, requirements: PodRequirements) -> PodRequirements:
        rules = (Rule(((self.label,),)),) if self.label else ()
        within = requirements.within or self.within
        return replace(requirements, rules=requirements.rules + rules, within=within)

    def added_to(self, requirements: PodRequirements) -> PodRequirements:
        """For requirements that were read from a pod without the devices."""
        if self.resource:
            requests = plus(requirements.requests, self.resource, self.amount)
            requirements = replace(requirements, requests=requests)
        return self.on_its_nodes(requirements)


def preset_of(
    node: NodeInfo, presets: Mapping[str, NetworkPreset]
) -> tuple[str, LabelRequirement | None] | None:
    """The name of the first preset that the node matches, and the label that it matches by."""
    for name, preset in presets.items():
        if not preset.resource or node.size.get(preset.resource):
            label = next(filter(None, (_matching(node, each) for each in preset.labels)), None)
            if label or not preset.labels:
                return name, label
    return None


def _matching(node: NodeInfo, pattern: str) -> LabelRequirement | None:
    keys, _, values = pattern.partition("=")
    prefix = keys.partition("*")[0].partition("?")[0].partition("[")[0]
    for key in sorted(each for each in node.labels if each.startswith(prefix)):
        if fnmatchcase(key, keys) and fnmatchcase(value := node.labels[key], values or "*"):
            return LabelRequirement(key, *(("In", (value,)) if values else ("Exists", ())))
    return None


def network_on(
    node: NodeInfo,
    presets: Mapping[str, NetworkPreset],
    topology: Topology,
    requirements: PodRequirements,
    count: int,
) -> Network | None:
    """None if the node has no fast network."""
    if not (found := preset_of(node, presets)):
        return None
    name, label = found
    preset = presets[name]
    installed = max((each.installed for each in node.matches(requirements) if each), default=0)
    if preset.whole_node and not 0 < installed <= requirements.units:
        return Network(
            problem=f"the network {name} is only for pods that take all of a node's GPUs"
        )
    amount = preset.amount
    if amount == "share":
        amount = node.size.get(preset.resource or "", 0) * requirements.units // (installed or 1)
    limited = count > 1 and preset.topology and topology.of_labels(preset.topology, node.labels)
    return Network(name, preset.resource, amount or 1, label, preset.topology if limited else None)
