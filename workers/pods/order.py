"""All that a pod is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from broker.model.job import JobSpec
from broker.model.resources import Option
from broker.store.holdings import Holding
from workers.settings import ContextSettings


@dataclass(frozen=True)
class Site:
    """One context, as its pods depend on it."""

    install: str
    context: str
    namespace: str
    default_image: str
    settings: ContextSettings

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
