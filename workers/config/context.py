"""The `kubernetes` section of the worker config, and what it comes to for one context."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from broker.errors import InvalidInput
from broker.model.base import Input, LabelKey, Name, Seconds, matching
from broker.model.buckets import BUCKET_NAME, STORES
from broker.model.mounts import ClaimName
from broker.model.pod_config import PodOverrides, ProvisionTimeout, RemoteIdentity
from broker.model.resources import Cpus, Image, Size
from workers.config.artifacts import ArtifactSettings
from workers.config.networks import NetworkPreset, check_presets, presets_with
from workers.config.node_shapes import NodeShape
from workers.config.policy import Policy


class BadNodes(Input):
    """When a node is quarantined, and for how long."""

    failures: int = Field(3, ge=1, description="Different jobs interrupted on one node.")
    within: Annotated[Seconds, Field(gt=0)] = 600
    avoid_for: Annotated[Seconds, Field(ge=0)] = 900


_WholeBucket = Annotated[
    str,
    matching(
        rf"^({'|'.join(STORES)})://{BUCKET_NAME}$", "write s3://BUCKET or gs://BUCKET, with no path"
    ),
]
_Endpoint = Annotated[str, matching(r"^https?://\S+$", "must start with https:// or http://", 1024)]


class DataSettings(Input):
    """How a context supplies volumes and buckets."""

    rclone_image: Image = Field(
        "docker.io/rclone/rclone:1.73.3", description="With rclone, a shell, awk and fusermount3."
    )
    cpus: Cpus = Field("0.5", description="For each rclone container.")
    memory: Size = Field("512Mi", description="For each rclone container.")
    cache_size: Size = Field("10Gi", description="What each mount may keep on the node's disk.")
    s3_endpoint: _Endpoint | None = Field(None, description="For jobs that name none. Else AWS.")
    s3_addressing: Literal["path", "virtual"] = Field(
        "path", description="Whether s3_endpoint takes a bucket's name in the path or in the host."
    )
    pod_identity: bool = Field(
        False, description="Jobs that have no keys use their pod's identity."
    )
    bucket_claims: dict[_WholeBucket, ClaimName] = Field(
        default_factory=dict, description="Claims that are mounted in place of these buckets."
    )
    scratch_class: Name | None = Field(None, description="Default: the cluster's storage class.")
    refusal: Annotated[str, Field(min_length=1, max_length=500)] | None = Field(
        None, description="Refuses every job with volumes or buckets, in these words."
    )


_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
# A host name is up to 253 characters, of which a job's own part takes some.
_DnsName = Annotated[
    str, matching(rf"^{_LABEL}(\.{_LABEL})*$", "takes small letters, digits, - and .", 189)
]


class IngressSettings(Input):
    """The settings of `ports: ingress`."""

    domain: _DnsName | None = Field(
        None, description="Each port gets a host name under it. Default: a path, for ingress-nginx."
    )
    class_name: _DnsName | None = Field(
        None, description="Default: the cluster's with a domain, and nginx without."
    )
    tls_secret: _DnsName | None = Field(None, description="Holds a certificate for *.DOMAIN.")

    @model_validator(mode="after")
    def _certificates_need_names(self) -> Self:
        if self.tls_secret and not self.domain:
            raise ValueError("tls_secret needs a domain")
        return self


_Registry = Annotated[
    str,
    matching(
        r"^[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?(/[a-z0-9._-]+)*$",
        "write a host and perhaps a path, such as docker.io",
        200,
    ),
]
OWN_ACCOUNT = "broker-job"
_Namespace = Annotated[
    str,
    matching(
        r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        "a namespace is up to 63 small letters, digits and -",
    ),
]


class ContextSettings(PodOverrides):
    """What can differ from one context to the next."""

    namespace: _Namespace | None = Field(None, description="Default: the context's own.")
    remote_identity: RemoteIdentity | dict[Name, RemoteIdentity] | None = Field(
        None, description="The service account of jobs, or a map of them by context."
    )
    provision_timeout: ProvisionTimeout = Field(
        900, description="How long an unpinned pod may wait for a node. -1 is for ever."
    )
    pod_template: Path | None = Field(None, description="A Jinja2 template in place of ours.")
    ignore_disk_size: bool = Field(False, description="Jobs' disk_size then requests nothing.")
    ports: Literal["podip", "loadbalancer", "ingress"] = Field(
        "podip", description="How jobs' resources.ports are exposed."
    )
    ingress: IngressSettings = Field(default_factory=IngressSettings)
    service_template: Path | None = Field(None, description="Likewise, for a job's Service.")
    ingress_template: Path | None = Field(None, description="Likewise, for a job's Ingress.")
    start_grace: Annotated[Seconds, Field(ge=0)] = Field(
        120, description="How long a pod may keep failing to pull its image or to be configured."
    )
    start_timeout: Annotated[Seconds, Field(gt=0)] = Field(
        1800, description="How long a pod may take from being scheduled to running."
    )
    node_timeout: Annotated[Seconds, Field(ge=-1)] = Field(
        600, description="How long a node may be silent before its pods count as lost. -1 is never."
    )
    data: DataSettings = Field(default_factory=DataSettings)
    bad_nodes: BadNodes = Field(default_factory=BadNodes)
    autoscaler: Literal["gke", "karpenter", "coreweave", "nebius", "generic"] | None = None
    node_shapes: tuple[NodeShape, ...] = Field(
        (), description="What the autoscaler can supply. Default: anything."
    )
    topology: tuple[LabelKey, ...] = Field(
        (), max_length=16, description="The network's label keys, widest first. Default: detected."
    )
    network_presets: Annotated[dict[Name, NetworkPreset], AfterValidator(check_presets)] = Field(
        default_factory=dict, description="Further presets for network_tier, and changes to ours."
    )
    default_registry: _Registry | None = Field(
        None, description="For images whose names have none. Default: the node decides."
    )
    max_pending: int = Field(16, ge=1, description="Unpinned jobs that may await a node at once.")
    max_gated: int = Field(
        500, ge=1, description="Each owner's jobs that scheduling gates may hold back at once."
    )
    api_concurrency: int = Field(32, ge=1, le=1024, description="Requests in flight at once.")
    strict_tls: bool = Field(
        False, description="On Python 3.13+, refuse certificates that lack optional extensions."
    )

    @field_validator("pod_template", "service_template", "ingress_template")
    @classmethod
    def _beside_the_file(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and Path((info.context or {}).get("folder", ""), path)

    def identity(self, context: str) -> str | None:
        if not isinstance(self.remote_identity, dict):
            return self.remote_identity
        for pattern, identity in self.remote_identity.items():
            if pattern == context or fnmatchcase(context, pattern):
                return identity
        raise InvalidInput(
            f"kubernetes.remote_identity has no entry for the context {context!r}. "
            'Add one, or "*" for all others.'
        )

    def service_account(self, context: str, chosen: str | None = None) -> str | None:
        """None where jobs get no token. `chosen` is a job's own remote_identity."""
        identity = chosen or self.identity(context)
        if identity in ("LOCAL_CREDENTIALS", "NO_UPLOAD"):
            return None
        return OWN_ACCOUNT if identity == "SERVICE_ACCOUNT" else identity


class KubernetesSettings(ContextSettings):
    """Which contexts are served, their common settings, and each one's own."""

    allowed_contexts: Annotated[list[Name], Field(min_length=1)] | Literal["all"] | None = Field(
        None, description="Default: the current context, or else the in-cluster one."
    )
    context_configs: dict[Name, ContextSettings] = Field(default_factory=dict)

    def overlays_of(self, context: str) -> list[dict[str, Any]]:
        """A context's pod_config adds to the file's, where its other settings replace."""
        own = self.context_configs.get(context)
        return [*self.overlays(), *(own.overlays() if own else ())]

    def metadata_of(self, context: str) -> list[dict[str, Any]]:
        """And so does its custom_metadata."""
        layers = (
            each.custom_metadata for each in (self, self.context_configs.get(context)) if each
        )
        return [each.model_dump(exclude_defaults=True) for each in layers if each]

    def of(self, context: str) -> ContextSettings:
        fields: dict[str, Any] = {
            name: getattr(self, name) for name in ContextSettings.model_fields
        }
        if own := self.context_configs.get(context):
            fields |= {name: getattr(own, name) for name in own.model_fields_set}
        return ContextSettings.model_construct(**fields)


@dataclass(frozen=True)
class ContextConfig:
    """All that the worker config and the kubeconfig say about one context."""

    install: str
    context: str
    namespace: str
    default_image: str
    settings: ContextSettings
    policy: Policy = field(default_factory=Policy)
    overlays: Sequence[dict[str, Any]] = ()
    """The administrator's changes to every pod: the file's, then the context's."""
    metadata: Sequence[dict[str, Any]] = ()
    """Their custom_metadata alone, for all that is not a pod."""
    artifacts: ArtifactSettings = field(default_factory=ArtifactSettings)

    @cached_property
    def network_presets(self) -> dict[str, NetworkPreset]:
        return presets_with(self.settings.network_presets)

    def key(self, pod: str) -> str:
        return f"{self.namespace}/{pod}"
