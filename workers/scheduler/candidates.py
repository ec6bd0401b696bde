"""The candidates for one of a job's options: one, or one for each fast network that would do."""

from dataclasses import replace
from typing import NamedTuple

from broker.model.gpu_names import tpu_hosts
from broker.model.reasons import Reason
from workers.config.context import ContextConfig
from workers.manifests.inputs import PodInputs
from workers.manifests.kueue import is_for_kueue
from workers.manifests.pod import unplaced_pod
from workers.manifests.policy import PodRefused, as_invalid_pod
from workers.manifests.rules.violations import as_admitted, violation_of
from workers.placement.constraints import ANY_LASTING_TAINT
from workers.placement.fit import could_ever_fit
from workers.placement.networks import Network, network_on, preset_of
from workers.placement.nodes import Node
from workers.placement.placing import Candidate, ClusterState
from workers.placement.requirements import PodRequirements, requirements_of

_MAX_NETWORKS = 4


class NetworkSearch(NamedTuple):
    """What the nodes offered to a pod that asks for a fast network. It lasts while they do."""

    requirements: PodRequirements
    found: tuple[Network, ...]


def candidate_of(index: int, inputs: PodInputs) -> Candidate:
    """From the pod as admission will leave it."""
    _check_tpu_hosts(inputs)
    pod, option, spec = unplaced_pod(inputs), inputs.option, inputs.spec
    with as_invalid_pod():
        violation, admitted = violation_of(pod, inputs), as_admitted(pod["spec"], inputs.facts)
        needs = requirements_of(
            admitted,
            option.accelerator,
            spot=option.spot,
            ranks=spec.num_nodes,
            within=spec.topology,
        )
    if violation:
        raise PodRefused(Reason.NAMESPACE_REFUSED, violation)
    if kueue := is_for_kueue(pod, inputs):
        # A ResourceFlavor can add tolerations when Kueue admits the pod.
        needs = replace(needs, tolerations=needs.tolerations | {ANY_LASTING_TAINT})
    network = inputs.network
    return Candidate(index, network.on_its_nodes(needs) if network else needs, kueue, network)


def _check_tpu_hosts(inputs: PodInputs) -> None:
    name = inputs.option.accelerator and inputs.option.accelerator.name
    if name and (hosts := tpu_hosts(name)) not in (1, inputs.spec.num_nodes):
        message = f"{name} is one slice of {hosts} hosts, so num_nodes must be {hosts}"
        raise PodRefused(Reason.NEVER_FITS, message)


def search_networks(
    config: ContextConfig, cluster: ClusterState, requirements: PodRequirements, count: int
) -> NetworkSearch:
    """The fast networks that have enough nodes for the job, or else one that says why none has."""
    presets, capacity = config.network_presets, cluster.capacity

    def likeness(node: Node) -> object:
        return preset_of(node.info, presets)

    nodes = [group[0] for group in capacity.node_groups.grouped("networks", likeness)]
    nodes += capacity.node_groups.read(cluster.possible_nodes)
    offered = dict.fromkeys(
        network
        for node in nodes
        if any(node.holds_when_empty(requirements, offer) for offer in node.matches(requirements))
        and (network := network_on(node, presets, capacity.topology, requirements, count))
    )

    def is_enough(network: Network) -> bool:
        needs = network.added_to(requirements)
        fits = could_ever_fit(capacity, needs, count, also=cluster.possible_nodes)
        return fits or cluster.can_grow_for(needs)

    if found := [each for each in offered if each.preset and is_enough(each)]:
        return NetworkSearch(requirements, tuple(found[:_MAX_NETWORKS]))
    causes = [
        each.problem or f"too few of its nodes have the network {each.preset}" for each in offered
    ]
    if cluster.visibility == "nothing":
        causes.append("the worker may not list nodes, so it cannot tell which network they have")
    cause = causes[0] if causes else "no node that could run it has a fast network"
    return NetworkSearch(requirements, (_slow(cause),))


def with_networks(plain: Candidate, inputs: PodInputs, search: NetworkSearch) -> list[Candidate]:
    """If no pod with a fast network is allowed, the job runs without one."""
    candidates, slow = [], search.found[0]
    for network in (each for each in search.found if each.preset):
        try:
            candidates.append(candidate_of(plain.option, replace(inputs, network=network)))
        except PodRefused as refusal:
            cause = str(refusal).partition(". ")[0]
            slow = _slow(f"the network {network.preset} is off, because {cause}")
    return candidates or [plain._replace(network=slow)]


def _slow(cause: str) -> Network:
    return Network(problem=f"{cause}, so the job gets no fast network and NCCL will use TCP")
