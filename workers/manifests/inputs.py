"""All that a pod is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from broker.model.job import JobSpec, uploads_of
from broker.model.options import Option
from broker.store.secret_refs import SecretRef
from workers.config.context import ContextConfig
from workers.manifests import naming
from workers.manifests.rules.facts import PLAIN, ClusterFacts
from workers.placement.affinity import Affinity
from workers.placement.networks import Network


@dataclass(frozen=True)
class Upstream:
    """The jobs that a job ran after. `listing` is the JSON that its pods get."""

    ids: Sequence[str]
    listing: bytes
    is_copied: bool
    """Whether the worker brings it, because it is long or comes with outputs."""


@dataclass(frozen=True)
class PodInputs:
    """The job and context of one pod. The defaults stand for any job of its shape."""

    config: ContextConfig
    owner: str
    spec: JobSpec
    option: Option
    secrets: Sequence[SecretRef] = ()
    job_id: str = "0" * 24
    attempt: int = 1
    rank: int = 0
    facts: ClusterFacts = PLAIN
    upstream: Upstream | None = None
    network: Network | None = None
    affinity: Affinity | None = None

    @property
    def awaits_files(self) -> bool:
        return bool(uploads_of(self.spec) or (self.upstream and self.upstream.is_copied))

    @property
    def pod_name(self) -> str:
        return naming.pod_name(
            self.config.install, self.job_id, self.spec.name, self.attempt, self.rank
        )
