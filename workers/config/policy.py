"""`policy` in the worker config: what jobs may ask for."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Name, Seconds, matching
from broker.model.quantities import parse_quantity
from broker.model.resources import Size

Grant = bool | list[Name]
"""All, nothing, or what matches one of these patterns."""


class Policy(Input):
    """What jobs may ask for. The administrator's template and pod_config need no grant."""

    privileged: Grant = Field(False, description="Privileged or unconfined containers.")
    host_paths: Grant = False
    host_namespaces: Grant = Field(False, description="hostNetwork, hostPID, hostIPC, hostPort.")
    capabilities: Grant = False
    node_name: Grant = False
    service_accounts: Grant = Field(False, description="Choosing one, or getting its token.")
    priority_classes: Grant = False
    broker_labels: Grant = Field(False, description="Labels and annotations under broker/.")
    metadata: Grant = Field(False, description="Other fields of it, such as finalizers.")
    secrets: Grant = Field(False, description="Kubernetes Secrets that are not the owner's.")
    volume_types: Grant = Field(False, description="Kinds with drivers of their own, such as csi.")
    raw_accelerators: Grant = Field(False, description="Asked for in pod_config, past max_gpus.")
    port_annotations: Grant = Field(False, description="With a prefix, on a Service or Ingress.")
    claims: Grant = Field(True, description="PersistentVolumeClaims.")
    max_scratch: Size | None = Field(None, description="The largest volume of scratch space.")
    max_grace_period: Annotated[Seconds, Field(ge=1)] | None = Field(
        None, description="A pod's grace period is lowered to this, whoever has set it."
    )
    fuse: Grant = Field(False, description="Buckets that a privileged sidecar may mount.")
    images: Grant = True
    hook: (
        Annotated[str, matching(r"^[A-Za-z_][\w.]*:[A-Za-z_]\w*$", "write MODULE:FUNCTION")] | None
    ) = Field(None, description="A Python function that can change or refuse each job.")

    def grants(self, rule: str, what: str) -> bool:
        if rule == "max_scratch":
            return not self.max_scratch or parse_quantity(what) <= parse_quantity(self.max_scratch)
        grant: Grant = getattr(self, rule)
        return grant if isinstance(grant, bool) else any(fnmatchcase(what, each) for each in grant)
