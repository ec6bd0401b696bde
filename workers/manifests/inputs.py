"""All that a pod is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from broker.model.job import JobSpec
from broker.model.options import Option
from broker.store.secret_refs import SecretRef
from workers.config.context import ContextConfig
from workers.manifests import naming
from workers.manifests.rules.facts import PLAIN, ClusterFacts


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

    @property
    def pod_name(self) -> str:
        return naming.pod_name(
            self.config.install, self.job_id, self.spec.name, self.attempt, self.rank
        )
