"""The objects that an attempt has beside its pods: a Service, an Ingress, its ranks' SSH key."""

from collections.abc import Sequence
from typing import Literal

from broker.types import Json
from workers.config.context import ContextConfig
from workers.manifests import naming
from workers.manifests.inputs import PodInputs
from workers.manifests.merging import merge

Kind = Literal["Service", "Ingress", "Secret"]


def name_of(config: ContextConfig, kind: Kind, job_id: str, attempt: int) -> str:
    name = naming.ssh_key_name if kind == "Secret" else naming.service_name
    return name(config.install, job_id, attempt)


def labels_of(inputs: PodInputs) -> dict[str, str]:
    return {
        naming.JOB: inputs.job_id,
        naming.ATTEMPT: str(inputs.attempt),
        naming.INSTALL: inputs.config.install,
    }


def identified(manifest: Json, kind: Kind, inputs: PodInputs, more: Sequence[Json] = ()) -> Json:
    """With the administrator's custom_metadata, then `more`, then what it is found by."""
    config = inputs.config
    own = {
        "name": name_of(config, kind, inputs.job_id, inputs.attempt),
        "namespace": config.namespace,
        "labels": labels_of(inputs),
        "annotations": {"broker/owner": inputs.owner},
    }
    for layer in (*config.metadata, *more, own):
        merge(manifest, {"metadata": layer})
    return manifest | {"kind": kind}
