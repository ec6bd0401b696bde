"""`broker worker` as a real process, and a client for the same installation."""

import json
import os
import signal
from pathlib import Path

from broker import Client
from tests.support import forking
from tests.support.accounts import workers_kubeconfig
from tests.support.clusters import Cluster
from tests.support.forking import BROKER
from tests.support.waiting import eventually


def _kubeconfig_of(cluster):
    return str(getattr(cluster, "kubeconfig", cluster))


class WorkerProcess:
    def __init__(self, arguments, environment, log: Path, program=BROKER):
        self.log_path = log
        self.process = forking.start(
            ["worker", *arguments], environment, stdout=log, stderr=log, program=program
        )

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def log(self):
        return self.log_path.read_text()

    def logged(self, event):
        """The log's records whose `event` starts with these words."""
        lines = self.log.split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"].startswith(event)]

    def stop(self):
        """Politely. Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Installation:
    """One prefix on one Redis, with any number of workers and clients."""

    def __init__(self, redis_url, prefix, folder: Path):
        self.redis_url = redis_url
        self.prefix = prefix
        self.folder = folder
        self.workers: list[WorkerProcess] = []
        self._clients: list[Client] = []
        self.client = self.client_of("ada")

    def client_of(self, owner, **options):
        self._clients.append(Client(self.redis_url, owner=owner, prefix=self.prefix, **options))
        return self._clients[-1]

    def environment(self, *clusters, settings=None, **more):
        """A cluster is anything with a `kubeconfig`, or a kubeconfig's path."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("BROKER_", "KUBE"))}
        paths = [_kubeconfig_of(each) for each in clusters]
        settings = dict(settings or {})
        # By name: inside a pod, `all` would take in that pod's cluster.
        if names := [each.name for each in clusters if hasattr(each, "kubeconfig")]:
            settings["kubernetes"] = {"allowed_contexts": names} | settings.get("kubernetes", {})
        config = self.folder / f"workers-{len(list(self.folder.glob('workers-*')))}.yaml"
        config.write_text(json.dumps(settings))
        return inherited | {
            "BROKER_REDIS_URL": self.redis_url,
            "BROKER_PREFIX": self.prefix,
            "BROKER_USER": "ada",
            "BROKER_CONFIG": str(config),
            "KUBECONFIG": os.pathsep.join(paths) or str(self.folder / "no-kubeconfig"),
            **more,
        }

    def start_worker(
        self, *clusters, settings=None, arguments=(), ready=True, program=BROKER, **environment
    ):
        """`ready` is the contexts to wait for: True for those of the clusters given.

        In a `Cluster`, the worker has only the rights that `broker kubeconfig` would give it.
        `program` is the command line of another install of `broker`.
        """
        if "KUBECONFIG" not in environment and any(isinstance(each, Cluster) for each in clusters):
            environment["KUBECONFIG"] = os.pathsep.join(
                str(workers_kubeconfig(each, settings))
                if isinstance(each, Cluster)
                else _kubeconfig_of(each)
                for each in clusters
            )
        worker = WorkerProcess(
            arguments,
            self.environment(*clusters, settings=settings, **environment),
            self.folder / f"worker-{len(self.workers)}.log",
            program,
        )
        self.workers.append(worker)
        wanted = {each.name for each in clusters} if ready is True else set(ready or ())

        def serving():
            assert worker.alive, worker.log
            mine = {record["context"] for record in worker.logged("serving")}
            return wanted <= mine & {each.name for each in self.client.contexts() if each.ready}

        if wanted:
            eventually(serving)
        return worker

    def run(
        self, *arguments, clusters=(), settings=None, stdin=None, program=BROKER, **environment
    ):
        """One `broker` command."""
        variables = self.environment(*clusters, settings=settings, **environment)
        return forking.run(arguments, variables, stdin=stdin or "", program=program)

    def until(self, job, **wanted):
        """The job's details, once its fields have these values."""
        last = None

        def reached():
            nonlocal last
            last = self.client.status(job.id)
            if all(getattr(last, name) == value for name, value in wanted.items()):
                return last
            assert not last.ended, f"it ended first: {last.state} {last.reason} {last.message}"
            return None

        try:
            return eventually(reached)
        except AssertionError as error:
            raise AssertionError(f"wanted {wanted}, and the job is {last!r}") from error

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(f"--- {worker.log_path.name}\n{worker.log[-8000:]}")
        for client in self._clients:
            client.close()
