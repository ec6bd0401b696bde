"""The pod that is sent: a validated base pod, with its name, accelerator and node added."""

import math
from dataclasses import replace

from broker.types import Json
from workers.accelerators.dra import needs_claim
from workers.accelerators.offers import Device
from workers.manifests import naming
from workers.manifests.affinity import keep_together
from workers.manifests.base_pod import main_container, scaled_limits
from workers.manifests.code import bring_code
from workers.manifests.devices import request_device
from workers.manifests.gang import join_gang
from workers.manifests.grace_period import set_grace_period
from workers.manifests.inputs import PodInputs
from workers.manifests.network import connect_to_network
from workers.manifests.node_selection import select_nodes
from workers.manifests.outputs import keep_outputs
from workers.manifests.paths import with_paths_expanded
from workers.manifests.policy import as_invalid_pod, validated_pod
from workers.manifests.ports import declare_ports
from workers.manifests.providers import adapt_to_provider
from workers.manifests.rules.security import secure_pod
from workers.manifests.rules.sizing import size_pod
from workers.manifests.secret_mounts import let_the_job_read_its_key
from workers.manifests.ssh import equip_for_ssh
from workers.manifests.stopping import make_stoppable
from workers.manifests.upstream import tell_of_upstream

_ISTIO_NATIVE = "sidecar.istio.io/nativeSidecar"


def final_pod(inputs: PodInputs, device: Device | None, node: str | None) -> Json:
    """Pinned to `node` by affinity, so that kube-scheduler still has the last word."""
    pod = unplaced_pod(inputs)
    with as_invalid_pod():
        return _placed(pod, inputs, device, node)


def unplaced_pod(inputs: PodInputs) -> Json:
    """With all its containers, and built to the namespace's rules."""
    with as_invalid_pod():
        inputs = replace(inputs, spec=with_paths_expanded(inputs))
    pod = validated_pod(inputs)
    with as_invalid_pod():
        return _completed(pod, inputs)


def _completed(pod: Json, inputs: PodInputs) -> Json:
    _identify(pod, inputs)
    let_the_job_read_its_key(pod, inputs.facts.mutations.fs_group)
    make_stoppable(pod, inputs)
    declare_ports(main_container(pod), inputs)
    equip_for_ssh(pod, main_container(pod), inputs)
    bring_code(pod, inputs)
    tell_of_upstream(pod, inputs)
    if inputs.spec.num_nodes > 1:
        join_gang(pod, inputs)
    keep_outputs(pod, inputs)
    set_grace_period(pod, inputs)
    spec = pod["spec"]
    if timeout := inputs.spec.timeout:
        # For when no worker is up. Kubernetes counts the time to start as well.
        allowed = timeout + inputs.config.settings.start_timeout
        spec.setdefault("activeDeadlineSeconds", math.ceil(allowed))
    if inputs.facts.istio:
        # Or the proxy would start only after the init containers, which then have no network.
        pod["metadata"].setdefault("annotations", {}).setdefault(_ISTIO_NATIVE, "true")
    connect_to_network(pod, inputs)
    # Last, so that they reach every container.
    secure_pod(pod, inputs)
    size_pod(pod, inputs, scaled_limits(inputs))
    return pod


def _placed(pod: Json, inputs: PodInputs, device: Device | None, node: str | None) -> Json:
    spec = pod["spec"]
    if device:
        request_device(pod, device)
        if (
            inputs.facts.nvidia_runtime
            and device.vendor == "nvidia"
            and not needs_claim(device.resource)
        ):
            spec.setdefault("runtimeClassName", "nvidia")
    if spec.get("runtimeClassName") == "":
        del spec["runtimeClassName"]
    select_nodes(spec, inputs, device, node)
    keep_together(pod, inputs)
    adapt_to_provider(pod, inputs, device)
    return pod


def placeholder_pod(inputs: PodInputs) -> Json:
    """Takes the pod's name and can never run, so that a create still on its way must fail."""
    # Otherwise like the real one, so that it passes whatever admission rules that would.
    pod = final_pod(inputs, None, None)
    pod["spec"].pop("nodeName", None)
    pod["spec"]["schedulingGates"] = [{"name": "broker/fence"}]
    return pod


def _identify(pod: Json, inputs: PodInputs) -> None:
    config, metadata = inputs.config, pod.setdefault("metadata", {})
    metadata["name"] = inputs.pod_name
    metadata["namespace"] = config.namespace
    metadata["finalizers"] = [*(metadata.get("finalizers") or ()), naming.FINALIZER]
    metadata["labels"] = (metadata.get("labels") or {}) | {
        naming.JOB: inputs.job_id,
        naming.ATTEMPT: str(inputs.attempt),
        naming.RANK: str(inputs.rank),
        naming.INSTALL: config.install,
    }
    # A restarted container would be a second run of the same attempt.
    pod["spec"]["restartPolicy"] = "Never"
