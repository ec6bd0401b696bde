"""A job's environment variables."""

from collections.abc import Iterable, Mapping
from typing import Any

from workers.accelerators.offers import AcceleratorRequest
from workers.manifests import naming
from workers.manifests.inputs import PodInputs

Variable = dict[str, Any]

RESULT_PATH = "/dev/termination-log"

_MASTER_PORT = 29500  # torchrun's default
_OWN_ADDRESS = "status.podIP"
_PEERS = {
    "MASTER_ADDR": naming.FIRST_PEER,
    "NODE_HOST_IPS": naming.PEER_LIST,
    "SKYPILOT_NODE_IPS": naming.PEER_LINES,
    "SKYPILOT_SETUP_NODE_IPS": naming.PEER_LINES,
}


def literal(text: str) -> str:
    """Kubernetes would replace `$(NAME)`, with a secret's value if there is one of that name."""
    return text.replace("$", "$$")


def built_in(inputs: PodInputs) -> list[Variable]:
    """Ours, SkyPilot's and Konduktor's."""
    addresses = {"LOCAL_ADDR": _OWN_ADDRESS} | {
        name: f"metadata.annotations['{annotation}']" if inputs.spec.num_nodes > 1 else _OWN_ADDRESS
        for name, annotation in _PEERS.items()
    }
    values, accelerator = built_in_values(inputs), inputs.option.accelerator
    if accelerator and AcceleratorRequest.of(accelerator, inputs.spec.num_nodes).hosts > 1:
        values["TPU_WORKER_ID"] = inputs.rank
        addresses["TPU_WORKER_HOSTNAMES"] = addresses["NODE_HOST_IPS"]
    return plain(values) + [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in addresses.items()
    ]


def built_in_values(inputs: PodInputs) -> dict[str, object]:
    """Those that are known before the pod exists."""
    config, accelerator = inputs.config, inputs.option.accelerator
    return {
        "BROKER_JOB_ID": inputs.job_id,
        "BROKER_JOB_NAME": inputs.spec.name or "",
        "BROKER_GROUP": inputs.spec.group or "",
        "BROKER_ATTEMPT": inputs.attempt,
        "BROKER_CONTEXT": config.context,
        "BROKER_RESULT": RESULT_PATH,
        "BROKER_IN_CLUSTER_CONTEXT_NAME": config.context,
        "SKYPILOT_IN_CLUSTER_CONTEXT_NAME": config.context,
        "SKYPILOT_TASK_ID": inputs.job_id,
        "SKYPILOT_USER": inputs.owner,
        "PYTHONUNBUFFERED": 1,
        "MASTER_PORT": _MASTER_PORT,
        "RESTART_ATTEMPT": inputs.attempt - 1,
        "RDZV_CONF": f"is_host={'false' if inputs.rank else 'true'}",
        **dict.fromkeys(("RANK", "SKYPILOT_NODE_RANK", "SKYPILOT_SETUP_NODE_RANK"), inputs.rank),
        **dict.fromkeys(("NUM_NODES", "SKYPILOT_NUM_NODES"), inputs.spec.num_nodes),
        **dict.fromkeys(
            (
                "NUM_GPUS_PER_NODE",
                "SKYPILOT_NUM_GPUS_PER_NODE",
                "SKYPILOT_SETUP_NUM_GPUS_PER_NODE",
            ),
            accelerator.count if accelerator else 0,
        ),
    }


def own(inputs: PodInputs, *, raw_gpus: bool) -> list[Variable]:
    """The job's variables, the strongest last."""
    variables = plain(inputs.spec.envs | inputs.spec.params)
    if inputs.option.accelerator is None and not raw_gpus:
        # CUDA images set this to `all`, which shows a pod the GPUs that others were given.
        variables += plain({"NVIDIA_VISIBLE_DEVICES": "void"})
    return variables


def merged(*layers: Iterable[Variable]) -> list[Variable]:
    return list({each["name"]: each for layer in layers for each in layer}.values())


def plain(values: Mapping[str, object]) -> list[Variable]:
    return [{"name": name, "value": literal(str(value))} for name, value in values.items()]
