"""What the end-to-end tests say about jobs and their pods."""

import shlex
from pathlib import Path

from tests.support.clusters import PODS
from tests.support.waiting import eventually

FOR_EVER = "while :; do sleep 0.1; done"


def job(run=FOR_EVER, gpus=None, cpus=1, memory=1, infra=None, **fields):
    resources = {"accelerators": gpus, "cpus": cpus, "memory": memory, "infra": infra}
    return {"run": run, "resources": {k: v for k, v in resources.items() if v}, **fields}


def pods_of(cluster, submitted, attempt=1):
    return cluster.pods(f"broker/job={submitted.id},broker/attempt={attempt}")


def pod_of(cluster, submitted, attempt=1):
    """Once it has a node."""
    [pod] = eventually(
        lambda: [p for p in pods_of(cluster, submitted, attempt) if p["spec"].get("nodeName")]
    )
    return pod


def path_of(pod):
    return f"{PODS}/{pod['metadata']['name']}"


def types_of(client, submitted):
    """Its changes of state."""
    return [e.type for e in client.events(job=submitted.id) if e.type != "job.progress"]


def no_pod_is_left(cluster):
    eventually(lambda: not cluster.pods("broker/job"))


class Gate:
    """A script that notes each of its runs, and goes on once the test lets it."""

    def __init__(self, path: Path):
        self._path, self._runs = path, path.with_suffix(".runs")
        runs, gate = shlex.quote(str(self._runs)), shlex.quote(str(path))
        self.script = f"echo $BROKER_ATTEMPT >> {runs}; until [ -e {gate} ]; do sleep 0.1; done"

    @property
    def runs(self):
        return self._runs.read_text().split() if self._runs.exists() else []

    def open(self):
        self._path.touch()
