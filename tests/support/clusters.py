"""A test's handle on a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from broker.types import Json
from tests.support.waiting import eventually
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.nodes import node_manifest, with_agent
from workers.sandbox.rest import Rest, RestError

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"


class ClusterView:
    """Blocking calls on URL paths. A refusal raises `RestError`, which has a `status`."""

    def __init__(self, name: str, kubeconfig: Path, rest: Rest) -> None:
        self.name = name
        self.kubeconfig = kubeconfig
        self.get = rest.get
        self.create = rest.create
        self.patch = rest.patch
        self.delete = rest.delete

    def pods(self, selector: str | None = None) -> list[Json]:
        """The pods of all namespaces, or those that match a label selector."""
        return list(self.get("/api/v1/pods", labelSelector=selector)["items"])

    def remove_pods(self) -> bool:
        """True if there were none."""
        pods = self.pods()
        for pod in pods:
            if pod["metadata"].get("finalizers"):
                with _ignoring(404):
                    self.patch(_path("pods", pod), {"metadata": {"finalizers": None}})
        self._delete_all("pods", pods)
        return not pods

    def _delete_all(self, kind: str, objects: list[Json]) -> None:
        for namespace in {each["metadata"]["namespace"] for each in objects}:
            self.delete(f"/api/v1/namespaces/{namespace}/{kind}", gracePeriodSeconds=0)


class RealNode(ClusterView):
    """A cluster of one real kubelet. `image` has busybox, bash and python3, and needs no pull."""

    def __init__(self, name: str, kubeconfig: Path, rest: Rest, *, node: str, image: str) -> None:
        super().__init__(name, kubeconfig, rest)
        self.node = node
        self.image = image


class Cluster(ClusterView):
    """A real control plane whose nodes the test makes up."""

    def __init__(self, plane: ControlPlane, agent: NodeAgent) -> None:
        super().__init__(plane.name, plane.kubeconfig, plane.rest)
        self.plane = plane
        self.agent = agent

    def log(self, pod: Json) -> str:
        """What the pod's `main` has printed so far."""
        with _ignoring(400, 404):
            return str(self.get(f"{_path('pods', pod)}/log", container="main"))
        return ""

    def add_node(
        self,
        name: str,
        gpu: str | None = "NVIDIA-L4",
        gpus: int = 4,
        cpus: float | str = 16,
        memory: str = "64Gi",
        labels: Mapping[str, str] | None = None,
        taints: Sequence[Mapping[str, str]] | None = None,
        agent: bool = True,
    ) -> Json:
        """With `gpu=None` it has no GPUs. With `agent=False` its pods are bound but never run."""
        node = node_manifest(
            name, gpu, gpus if gpu else 0, cpus, memory, labels=labels, taints=taints, agent=agent
        )
        return self.add_node_manifest(node)

    def add_node_manifest(self, manifest: Json, agent: bool = False) -> Json:
        return dict(self.create(NODES, with_agent(manifest) if agent else manifest))

    def add_pod_manifest(self, manifest: Json) -> Json:
        """Creates the pod, with its status, and its namespace if that is new."""
        namespace = manifest["metadata"].get("namespace", "default")
        if namespace != "default":
            self.add_namespace(namespace)
        pod = self.create(f"/api/v1/namespaces/{namespace}/pods", manifest)
        if manifest.get("status"):
            pod = self.patch(f"{_path('pods', pod)}/status", {"status": manifest["status"]})
        return dict(pod)

    def add_namespace(self, name: str) -> None:
        """Namespaces outlive the test: deleting one takes a controller manager."""
        with _ignoring(409):
            self.create("/api/v1/namespaces", {"metadata": {"name": name}})
        with _ignoring(409):
            accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
            self.create(accounts, {"metadata": {"name": "default"}})

    def reset(self) -> None:
        """Undoes what an earlier test did, even if it left a server stopped."""
        self.plane.start()
        eventually(self.remove_pods)
        self.delete(NODES)
        for kind in ("secrets", "resourcequotas", "limitranges", "events"):
            self._delete_all(kind, self.get(f"/api/v1/{kind}")["items"])
        self.agent.start()


def _path(kind: str, manifest: Json) -> str:
    metadata = manifest["metadata"]
    return f"/api/v1/namespaces/{metadata['namespace']}/{kind}/{metadata['name']}"


@contextmanager
def _ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except RestError as error:
        if error.status not in statuses:
            raise
