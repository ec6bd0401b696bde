"""The workers' file. docs/workers.md explains each setting."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from broker.errors import InvalidInput
from broker.model.base import Input, Name, Seconds, matching
from broker.model.pod_config import PodOverrides, ProvisionTimeout, RemoteIdentity
from broker.model.resources import Image
from workers.config.bad_nodes import BadNodes
from workers.config.data import DataSettings
from workers.config.ingress import IngressSettings
from workers.config.node_shapes import NodeShape
from workers.config.owners import Owner
from workers.config.policy import Policy
from workers.config.retention import Retention
from workers.config.scheduling import Scheduling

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
    max_pending: int = Field(16, ge=1, description="Unpinned jobs that may await a node at once.")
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


_ANYONE = Owner()


class Settings(Input):
    """The workers' file."""

    kubernetes: KubernetesSettings = Field(default_factory=KubernetesSettings)
    default_image: Image = Field("python:3.12-slim", description="For jobs that name none.")
    owners: dict[Name, Owner] = Field(default_factory=dict)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    policy: Policy = Field(default_factory=Policy)
    retention: Retention = Field(default_factory=Retention)
    lease: Annotated[Seconds, Field(ge=1)] = Field(
        8, description="How long a silent worker keeps its context before a standby takes it."
    )
    fence: Annotated[Seconds, Field(ge=0)] = Field(
        120, description="How long the ended pods of an inherited attempt are kept."
    )

    def owner(self, name: str) -> Owner:
        """The entry `*` stands for all who have none."""
        return self.owners.get(name) or self.owners.get("*") or _ANYONE

    def may_operate(self, name: str) -> bool:
        """On contexts. Anyone may, in an installation that has neither admins nor keys."""
        guarded = any(each.admin or each.public_keys for each in self.owners.values())
        return self.owner(name).admin or not guarded
