"""The contexts that this process can see: the kubeconfig's, and the in-cluster one.

Loading reads the kubeconfig and no more. Certificates, tokens and plugins wait until a context
is used, so that a broken context is no obstacle to the others.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from broker.errors import InvalidInput
from workers.kube.auth.kubeconfig import (
    KubeconfigCluster,
    KubeconfigContext,
    KubeconfigUser,
    read_kubeconfig,
)
from workers.kube.auth.proxies import is_loopback

SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class KubeContext:
    """One context, with its cluster and its user looked up."""

    name: str
    server: str
    namespace: str
    authentication: str
    in_cluster: bool = False
    problem: str = ""
    """Why it cannot be used, where loading already shows that."""
    user_name: str = ""
    cluster: KubeconfigCluster = field(default_factory=KubeconfigCluster, repr=False, compare=False)
    user: KubeconfigUser = field(default_factory=KubeconfigUser, repr=False, compare=False)
    environ: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def reread(self) -> "KubeContext":
        """This context with the credentials that the kubeconfig holds now.

        If the name has come to mean another server or user, it stays as it was: one cluster's
        credentials must never be sent to another.
        """
        if self.in_cluster:
            return self
        try:
            contexts, _ = _from_kubeconfigs(_kubeconfig_paths(self.environ), self.environ)
        except InvalidInput:
            return self
        fresh = contexts.get(self.name, self)
        same = (fresh.server, fresh.user_name) == (self.server, self.user_name)
        return fresh if same and not fresh.problem else self


@dataclass(frozen=True)
class Contexts:
    """All the contexts that were found, and the files that were searched."""

    by_name: dict[str, KubeContext]
    current: str | None
    """Always a key of `by_name`, or None."""
    sources: tuple[Path, ...]


def load_contexts(
    environ: Mapping[str, str], *, service_account_dir: Path = SERVICE_ACCOUNT_DIR
) -> Contexts:
    environ = dict(environ)
    paths = _kubeconfig_paths(environ)
    by_name, current = _from_kubeconfigs(paths, environ)
    token = service_account_dir / "token"
    if os.path.exists(token):  # noqa: PTH110 (Path.exists raises on a closed directory)
        own = _in_cluster(service_account_dir, environ)
        if own.name in by_name:
            raise InvalidInput(
                f"The kubeconfig has a context named {own.name!r}, which is also the name of the "
                "in-cluster context. Set BROKER_IN_CLUSTER_CONTEXT_NAME to another name, or "
                "rename the kubeconfig's with `kubectl config rename-context`."
            )
        by_name[own.name] = own
        current = current or own.name
    return Contexts(by_name, current if current in by_name else None, (*paths, token))


def _kubeconfig_paths(environ: Mapping[str, str]) -> list[Path]:
    if listed := environ.get("KUBECONFIG"):
        return list(dict.fromkeys(Path(p).absolute() for p in listed.split(os.pathsep) if p))
    if home := environ.get("HOME"):
        return [Path(home, ".kube", "config").absolute()]
    return []


def _from_kubeconfigs(
    paths: Sequence[Path], environ: Mapping[str, str]
) -> tuple[dict[str, KubeContext], str]:
    # The first file to define a name, or the current context, wins.
    files = [read_kubeconfig(path) for path in reversed(paths)]
    clusters = {entry.name: entry.cluster for file in files for entry in file.clusters}
    users = {entry.name: entry.user for file in files for entry in file.users}
    contexts: dict[str, KubeContext] = {}
    current = ""
    for file in reversed(files):
        current = current or file.current_context
        for entry in file.contexts:
            if entry.name not in contexts:
                contexts[entry.name] = _join(entry.name, entry.context, clusters, users, environ)
    return contexts, current


def _join(
    name: str,
    context: KubeconfigContext,
    clusters: Mapping[str, KubeconfigCluster],
    users: Mapping[str, KubeconfigUser],
    environ: Mapping[str, str],
) -> KubeContext:
    cluster = clusters.get(context.cluster, KubeconfigCluster())
    user = users.get(context.user, KubeconfigUser())
    server = _server_url(cluster.server)
    problem = ""
    if context.cluster not in clusters:
        problem = f"the kubeconfig has no cluster {context.cluster!r}. Add it, or correct the name."
    elif context.user and context.user not in users:
        problem = f"the kubeconfig has no user {context.user!r}. Add it, or correct the name."
    elif not server:
        problem = f"set `server` of cluster {context.cluster!r} to a URL like https://host:6443."
    authentication = _describe(user)
    is_local = is_loopback(urlsplit(server).hostname or "") and not cluster.proxy_url
    if server.startswith("http://") and not is_local:
        # As in kubectl, credentials never cross a network in the clear.
        impersonation = {"as_user", "as_uid", "as_groups", "as_user_extra"}
        user = KubeconfigUser.model_validate(user.model_dump(include=impersonation, by_alias=True))
        authentication = "none (plain HTTP)"
    return KubeContext(
        name=name,
        server=server,
        namespace=context.namespace or "default",
        authentication=authentication,
        problem=problem,
        user_name=context.user,
        cluster=cluster,
        user=user,
        environ=environ,
    )


def _server_url(server: str) -> str:
    """The URL with any path prefix and no final slash; empty if it is no usable URL."""
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return ""
    if not usable or "@" in url.netloc:
        return ""
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"


def _describe(user: KubeconfigUser) -> str:
    ways = ["client certificate"] if user.has_certificate else []
    if user.token_file:
        ways.append("token file")
    elif user.token:
        ways.append("token")
    elif user.username:
        ways.append("user name and password")
    elif user.auth_provider:
        ways.append(f"auth provider {user.auth_provider.name}")
    elif user.plugin:
        ways.append(f"exec plugin {Path(user.plugin.command).name}")
    phrase = " and ".join(ways) or "none"
    return f"{phrase}, as {user.as_user}" if user.as_user else phrase


def _in_cluster(directory: Path, environ: Mapping[str, str]) -> KubeContext:
    host = environ.get("KUBERNETES_SERVICE_HOST", "")
    port = environ.get("KUBERNETES_SERVICE_PORT") or "443"
    server = _server_url(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    try:
        namespace = (directory / "namespace").read_text().strip()
    except OSError:
        namespace = ""
    return KubeContext(
        name=environ.get("BROKER_IN_CLUSTER_CONTEXT_NAME")
        or environ.get("SKYPILOT_IN_CLUSTER_CONTEXT_NAME")
        or "in-cluster",
        server=server,
        namespace=namespace or "default",
        authentication="service account token",
        in_cluster=True,
        problem="" if server else "set KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.",
        cluster=KubeconfigCluster.model_validate({"certificate-authority": f"{directory}/ca.crt"}),
        user=KubeconfigUser.model_validate({"tokenFile": str(directory / "token")}),
        environ=environ,
    )
