"""Giving a pod its node's fast network, as a preset describes it."""

from broker.model.reasons import Reason
from broker.types import Json
from workers.manifests import variables
from workers.manifests.base_pod import main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.merging import merge
from workers.manifests.policy import PodRefused
from workers.manifests.privileges import privileges_of
from workers.placement.networks import Network

# RDMA pins the memory that the cards read.
_LOCK_MEMORY = "IPC_LOCK"


def connect_to_network(pod: Json, inputs: PodInputs) -> None:
    """After the helpers have been added, so that they get none of it."""
    network = inputs.network or Network()
    if not network.preset:
        return
    if not (preset := inputs.config.network_presets.get(network.preset)):
        raise ValueError(f"the network preset {network.preset} is no longer in the worker config")
    before = privileges_of(pod)
    merge(pod, preset.pod_config)
    needed = {(each.rule, each.what) for each in privileges_of(pod) - before}
    if denied := sorted(each for each in needed if not inputs.config.policy.grants(*each)):
        rules = ", ".join(f"policy.{rule} does not allow {what}" for rule, what in denied)
        raise PodRefused(Reason.POLICY_REFUSED, rules)

    main = main_container(pod)
    if _LOCK_MEMORY not in main.get("securityContext", {}).get("capabilities", {}).get("add", ()):
        merge(main, {"securityContext": {"capabilities": {"add": [_LOCK_MEMORY]}}})
    main["env"] = variables.merged(variables.plain(preset.envs), main["env"])
    resources = main.setdefault("resources", {})
    # A job that asks for the cards in pod_config keeps its own number.
    if network.resource and network.resource not in (resources.get("limits") or ()):
        cards = {network.resource: str(network.amount)}
        merge(resources, {"requests": cards, "limits": cards})
