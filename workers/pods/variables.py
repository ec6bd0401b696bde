"""A job's environment variables."""

from collections.abc import Iterable, Mapping
from typing import Any

from broker.store.holdings import Holding
from workers.pods.naming import secret_name
from workers.pods.order import PodOrder

Variable = dict[str, Any]

RESULT_PATH = "/dev/termination-log"


def literal(text: str) -> str:
    """Kubernetes would replace `$(NAME)`, with a secret's value if there is one of that name."""
    return text.replace("$", "$$")


def built_in(order: PodOrder) -> list[Variable]:
    """Ours, SkyPilot's and Konduktor's."""
    site, accelerator = order.site, order.option.accelerator
    values = {
        "BROKER_JOB_ID": order.job_id,
        "BROKER_ATTEMPT": order.attempt,
        "BROKER_CONTEXT": site.context,
        "BROKER_RESULT": RESULT_PATH,
        "BROKER_IN_CLUSTER_CONTEXT_NAME": site.context,
        "SKYPILOT_IN_CLUSTER_CONTEXT_NAME": site.context,
        "SKYPILOT_TASK_ID": order.job_id,
        "SKYPILOT_USER": order.owner,
        "RESTART_ATTEMPT": order.attempt - 1,
        "RDZV_CONF": f"is_host={'false' if order.rank else 'true'}",
        **dict.fromkeys(("RANK", "SKYPILOT_NODE_RANK", "SKYPILOT_SETUP_NODE_RANK"), order.rank),
        **dict.fromkeys(("NUM_NODES", "SKYPILOT_NUM_NODES"), 1),
        **dict.fromkeys(
            (
                "NUM_GPUS_PER_NODE",
                "SKYPILOT_NUM_GPUS_PER_NODE",
                "SKYPILOT_SETUP_NUM_GPUS_PER_NODE",
            ),
            accelerator.count if accelerator else 0,
        ),
    }
    addresses = (
        "LOCAL_ADDR",
        "MASTER_ADDR",
        "NODE_HOST_IPS",
        "SKYPILOT_NODE_IPS",
        "SKYPILOT_SETUP_NODE_IPS",
    )
    own_address = {"fieldRef": {"fieldPath": "status.podIP"}}
    return [*_plain(values), *({"name": name, "valueFrom": own_address} for name in addresses)]


def own(order: PodOrder) -> list[Variable]:
    """The job's variables, the strongest last."""
    variables = [
        *_from_secrets(order.site.install, order.owner, order.secrets),
        *_plain(order.spec.envs | order.spec.params),
    ]
    if order.option.accelerator is None:
        # CUDA images set this to `all`, which shows a pod the GPUs that others were given.
        variables += _plain({"NVIDIA_VISIBLE_DEVICES": "void"})
    return variables


def merged(*layers: Iterable[Variable]) -> list[Variable]:
    return list({each["name"]: each for layer in layers for each in layer}.values())


def _plain(values: Mapping[str, object]) -> list[Variable]:
    return [{"name": name, "value": literal(str(value))} for name, value in values.items()]


def _from_secrets(install: str, owner: str, secrets: Iterable[Holding]) -> list[Variable]:
    return [
        {
            "name": key,
            "valueFrom": {
                "secretKeyRef": {"name": secret_name(install, owner, secret.name), "key": key}
            },
        }
        for secret in secrets
        if secret.kind == "env"
        for key in secret.keys
    ]
