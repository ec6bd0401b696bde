"""All that a pod is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from broker.model.job import JobSpec
from broker.model.options import Option
from broker.store.secret_refs import Holding
from workers.config.policy import Policy
from workers.config.settings import ContextSettings
from workers.manifests import naming, templating


@dataclass(frozen=True)
class Site:
    """One context, as its pods depend on it."""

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

    @property
    def template(self) -> Path:
        return self.settings.pod_template or templating.POD

    def path(self, kind: str, name: str = "") -> str:
        return f"/api/v1/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def key(self, pod: str) -> str:
        return f"{self.namespace}/{pod}"


@dataclass(frozen=True)
class PodOrder:
    """The defaults give a pod that stands for all the jobs of a shape."""

    site: Site
    owner: str
    spec: JobSpec
    option: Option
    secrets: Sequence[Holding] = ()
    job_id: str = "0" * 24
    attempt: int = 1
    rank: int = 0

    @property
    def pod_name(self) -> str:
        return naming.pod_name(
            self.site.install, self.job_id, self.spec.name, self.attempt, self.rank
        )
