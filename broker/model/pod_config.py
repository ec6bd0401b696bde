"""The changes to a pod that a job or the worker config can ask for, under SkyPilot's names."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, WithJsonSchema

from broker.model.base import Input, LabelKey, LabelValue, Seconds, Text, as_text, matching, typed

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
MAX_LIMIT_FACTOR = 1000

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

RemoteIdentity = Annotated[
    str,
    matching(
        r"^(SERVICE_ACCOUNT|LOCAL_CREDENTIALS|NO_UPLOAD|[a-z0-9]([-a-z0-9.]*[a-z0-9])?)$",
        "must be SERVICE_ACCOUNT, LOCAL_CREDENTIALS, NO_UPLOAD or a service account's name",
        253,
    ),
]
ProvisionTimeout = Annotated[Seconds, Field(ge=-1)]

# Kubernetes wants text in these, even where it looks like a number.
_TEXT_ONLY = {"value", "values", "command", "args", "labels", "annotations", "nodeSelector"}
_TEXT_ONLY |= {"matchLabels", "name", "key", "image", "claimName", "secretName", "subPath"}
_TEXT_ONLY |= {"volumeAttributes", "serviceAccountName", "priorityClassName", "hostname", "path"}


def _as_kubernetes_reads(value: Any, text_only: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            str(name): _as_kubernetes_reads(each, text_only or name in _TEXT_ONLY)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_as_kubernetes_reads(each, text_only) for each in value]
    return typed(value, as_text_only=text_only)


def _pod_shaped(pod: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for part, value in pod.items():
        if part not in ("metadata", "spec", "apiVersion", "kind"):
            raise ValueError(f"takes `metadata` and `spec`, as a pod does, and not `{part[:80]}`")
        if part in ("metadata", "spec") and not isinstance(value, dict | None):
            raise ValueError(f"its {part} must be a map")
    return {part: pod[part] for part in ("metadata", "spec") if pod.get(part)}


PodConfig = Annotated[
    dict[str, JsonValue], BeforeValidator(_as_kubernetes_reads), AfterValidator(_pod_shaped)
]


def _limit_factor(value: object) -> bool | float:
    if (text := str(as_text(value)).lower()) in _SWITCHES:
        return _SWITCHES[text]
    with suppress(ValueError):
        if 1 <= float(text) <= MAX_LIMIT_FACTOR:
            return float(text)
    raise ValueError(f"must be true, false or a number from 1 to {MAX_LIMIT_FACTOR}")


# Its schema names no type, since release 1's schema took any value here.
LimitFactor = Annotated[bool | float, BeforeValidator(_limit_factor), WithJsonSchema({})]


class CustomMetadata(Input):
    """Labels and annotations for every object that is created."""

    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    annotations: dict[LabelKey, Text] = Field(default_factory=dict)


class Kueue(Input):
    """The Kueue queue that pods are submitted to."""

    local_queue_name: LabelValue


class PodOverrides(Input):
    """The changes to a pod that both a job and the worker config can ask for."""

    pod_config: PodConfig = Field(default_factory=dict, description="Merged into each pod.")
    custom_metadata: CustomMetadata | None = Field(None, description="For all that is created.")
    kueue: Kueue | None = None
    set_pod_resource_limits: LimitFactor | None = Field(
        None, description="Limits that equal the requests, or are this many times the requests."
    )

    def overlays(self) -> list[dict[str, Any]]:
        """Parts of a pod, the strongest last."""
        overlays: list[dict[str, Any]] = []
        if self.kueue:
            overlays.append({"metadata": {"labels": {KUEUE_LABEL: self.kueue.local_queue_name}}})
        if self.custom_metadata:
            overlays.append({"metadata": self.custom_metadata.model_dump(exclude_defaults=True)})
        return [*overlays, self.pod_config] if self.pod_config else overlays


class KubernetesConfig(PodOverrides):
    """What a job gives under `config.kubernetes`."""

    provision_timeout: ProvisionTimeout | None = None
    remote_identity: RemoteIdentity | None = None


class Config(Input):
    """A job's overrides of the worker config."""

    kubernetes: KubernetesConfig | None = None
