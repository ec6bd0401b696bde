"""A real etcd, kube-apiserver and kube-scheduler on loopback, without root."""

import base64
import http.client
import json
import os
import secrets
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from broker.types import Json
from workers.sandbox import programs
from workers.sandbox.certificates import IssuedCertificate, issue_certificate, new_signing_key
from workers.sandbox.folders import make_private, write_private
from workers.sandbox.nodes import AGENT_ADDRESS
from workers.sandbox.ports import LOOPBACK, ReservedPort
from workers.sandbox.processes import Process, plain_environment
from workers.sandbox.rest import Rest, RestError

# etcd has no credentials, so it listens on sockets in the private folder. It wants them spelt
# host:port, relative to its working directory, which also avoids the limit on a socket's path.
_ETCD_SOCKET = "etcd-client:0"
_ETCD = f"unix://{_ETCD_SOCKET}"
_ETCD_PEER = "unix://etcd-peer:0"


class ControlPlane:
    """One cluster with no nodes yet. `kubeconfig` and `rest` act as its administrator.

    `extra_args` go to kube-apiserver, which can be killed and started again on the same port.
    """

    def __init__(self, name: str, folder: Path, extra_args: Sequence[str] = ()) -> None:
        self.name = name
        self.folder = make_private(folder)
        self.extra_args = list(extra_args)
        self.processes: dict[str, Process] = {}
        self._reserved = ReservedPort()
        self.port = self._reserved.number
        self.agent_port = ReservedPort()
        self.server = f"https://{LOOPBACK}:{self.port}"
        self.token = secrets.token_hex(24)

        self.authority = self._save("server", issue_certificate(name))
        self._save("kubelet", issue_certificate(f"{name} kubelet"))
        self._save("kubelet-client", issue_certificate(f"{name} kubelet client", client=True))
        write_private(self.folder / "accounts.key", new_signing_key())
        write_private(self.folder / "tokens.csv", f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = merge_kubeconfigs([self], self.folder / "kubeconfig")
        self.rest = Rest(self.server, ssl.create_default_context(cafile=self.authority), self.token)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts whichever of the three is not running."""
        try:
            self._start_etcd()
            self.start_apiserver()
            self._add_default_account()
            self._start_scheduler()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        # After SIGTERM, the API server waits a minute for its watches to end.
        for process in reversed(self.processes.values()):
            process.kill()

    def start_apiserver(self) -> None:
        self._run(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",  # the others refuse a loopback address
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--anonymous-auth=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer=https://{self.name}.invalid",
            "--allow-privileged=true",
            # No controller manager would remove the not-ready taint of a new node.
            "--disable-admission-plugins=TaintNodesByCondition",
            # Whatever else a node's manifest says, only the agent's port is ever used.
            f"--kubelet-preferred-address-types={AGENT_ADDRESS['type']}",
            f"--kubelet-port={self.agent_port.number}",
            "--kubelet-certificate-authority=kubelet-ca.crt",
            "--kubelet-client-certificate=kubelet-client.crt",
            "--kubelet-client-key=kubelet-client.key",
            # Or an exec would reach the agent as SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
            "--profiling=false",
            *self.extra_args,
        ).wait_until(self._is_ready, f"The API server of {self.name}")

    def kill_apiserver(self) -> None:
        self.processes["kube-apiserver"].kill()

    def restart_apiserver(self) -> None:
        self.kill_apiserver()
        self.start_apiserver()

    def _save(self, name: str, issued: IssuedCertificate) -> Path:
        """Returns its authority's file."""
        write_private(self.folder / f"{name}.crt", issued.certificate)
        write_private(self.folder / f"{name}.key", issued.key)
        return write_private(self.folder / f"{name}-ca.crt", issued.authority)

    def _start_etcd(self) -> None:
        self._run(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",  # the data need not outlive the machine
            "--enable-grpc-gateway=false",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
            f"--initial-advertise-peer-urls={_ETCD_PEER}",
            f"--initial-cluster=default={_ETCD_PEER}",
            "--heartbeat-interval=20",  # a lone member still waits out one election
            "--election-timeout=100",
        ).wait_until((self.folder / _ETCD_SOCKET).exists, f"The etcd of {self.name}")

    def _start_scheduler(self) -> None:
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 10000},
        }
        write_private(self.folder / "scheduler.json", json.dumps(settings))
        self._run("kube-scheduler", "--config=scheduler.json", "--secure-port=0")

    def _run(self, program: str, *args: str) -> Process:
        if program not in self.processes or not self.processes[program].running:
            # With GOGC=400, these Go programs start on a third less CPU, and use more memory.
            tuning = {name: value for name, value in os.environ.items() if name == "GOGC"}
            self.processes[program] = Process(
                [programs.find(program), *args],
                env=plain_environment() | tuning,
                cwd=self.folder,
                log=self.folder / f"{program}.log",
            )
        return self.processes[program]

    def _is_ready(self) -> bool:
        try:
            self.rest.get("/readyz")
            self.rest.get("/api/v1/namespaces/default")
        except (OSError, http.client.HTTPException, RestError):
            return False
        return True

    def _add_default_account(self) -> None:
        """Pods are refused without it, and no controller manager is there to make it."""
        try:
            self.rest.create(
                "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}}
            )
        except RestError as error:
            if error.status != 409:
                raise


def merge_kubeconfigs(planes: Sequence[ControlPlane], path: Path) -> Path:
    """Writes one kubeconfig with a context for each plane. The first is the current one."""
    config: Json = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": planes[0].name,
        "clusters": [],
        "users": [],
        "contexts": [],
    }
    for plane in planes:
        authority = base64.b64encode(plane.authority.read_bytes()).decode()
        cluster = {"server": plane.server, "certificate-authority-data": authority}
        context = {"cluster": plane.name, "user": plane.name, "namespace": "default"}
        config["clusters"].append({"name": plane.name, "cluster": cluster})
        config["users"].append({"name": plane.name, "user": {"token": plane.token}})
        config["contexts"].append({"name": plane.name, "context": context})
    return write_private(path, json.dumps(config, indent=2))
