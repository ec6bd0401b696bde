"""A context's credentials, kept fresh: files are read again, and plugins run again."""

import asyncio
import base64
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.kubeconfig import AuthProvider, KubeconfigCluster, KubeconfigUser
from workers.kube.auth.plugins import ExecCredential, run_plugin
from workers.kube.auth.tls import TlsMaterial
from workers.kube.errors import CredentialError

_PLUGINS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin", "oidc": "kubectl oidc-login"}
_HOST_NAME = re.compile(r"[\w:*-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)
# PEM, PEM in base64, a JSON web token, or just nothing like a path.
_NO_PATH = re.compile(r"-----BEGIN|LS0tLS1CRUdJT|eyJ[\w-]{8,}\.|[\0\n]|.{512}")


@dataclass(frozen=True, repr=False)
class Credentials:
    """The headers and certificates that authenticate a request."""

    headers: tuple[tuple[str, str], ...]
    tls: TlsMaterial


class CredentialCache:
    """One context's credentials, renewed when they are due or the server has refused them."""

    def __init__(self, context: KubeContext, *, plugin_timeout: float, reread: float) -> None:
        self._context = context
        self._plugin_timeout = plugin_timeout
        self._reread = reread
        self._stored: Credentials | None = None
        self._issued: ExecCredential | None = None
        self._current: Credentials | None = None
        self._renew_at = 0.0
        self._reread_kubeconfig = True
        self._renewal: asyncio.Task[Credentials] | None = None

    async def current(self) -> Credentials:
        # Wall time, since expiries are given in it and it goes on while a machine sleeps.
        if self._current is not None and time.time() < self._renew_at:
            return self._current
        # Callers share one renewal, and its failure; none can cancel it for the others.
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        renewal = self._renewal
        await asyncio.wait([renewal])
        if renewal.cancelled():
            raise CredentialError("the connection was closed while its credentials were renewed.")
        return renewal.result()

    def refused(self, credentials: Credentials) -> None:
        """The server answered 401. Requests that were under way together renew only once."""
        if credentials is self._current:
            self._current = self._stored = self._issued = None
            self._reread_kubeconfig = True

    async def close(self) -> None:
        if self._renewal is not None and self._renewal.cancel():
            await asyncio.wait([self._renewal])

    async def _renew(self) -> Credentials:
        if self._reread_kubeconfig:
            # First use, refused or failed: someone may have logged in again, or corrected it.
            self._context = self._context.reread()
        self._reread_kubeconfig = True
        credentials = self._read_stored()
        renew_at = time.time() + self._reread
        if plugin := self._context.user.plugin:
            issued = self._issued
            if issued is None or time.time() >= issued.renew_at:
                authority = credentials.tls.authority
                issued = await run_plugin(plugin, self._context, authority, self._plugin_timeout)
            credentials = _with_exec_credential(credentials, issued)
            if issued is not self._issued:
                credentials.tls.check()
            renew_at = min(time.time() + self._reread, issued.renew_at)
            self._issued = issued
        if credentials == self._current:
            # The same object, by which `refused` knows the requests that are still under way.
            credentials = self._current
        self._current, self._renew_at, self._reread_kubeconfig = credentials, renew_at, False
        return credentials

    def _read_stored(self) -> Credentials:
        try:
            stored = _stored_credentials(self._context)
            if stored != self._stored:
                stored.tls.check()
        except CredentialError:
            # Files are not rotated atomically. What worked serves until the server refuses it.
            if self._stored is None:
                raise
            return self._stored
        self._stored = stored
        return stored


def authority_of(cluster: KubeconfigCluster) -> bytes:
    """As PEM; empty where the system's authorities are trusted."""
    data, path = cluster.certificate_authority_data, cluster.certificate_authority
    return _pem("certificate-authority", data, path)


def _stored_credentials(context: KubeContext) -> Credentials:
    """What the kubeconfig and the files that it names hold at this moment."""
    if context.problem:
        raise CredentialError(context.problem)
    cluster, user = context.cluster, context.user
    tls = TlsMaterial(
        authority_of(cluster),
        _pem("client-certificate", user.client_certificate_data, user.client_certificate),
        _pem("client-key", user.client_key_data, user.client_key),
    )
    if tls.authority and cluster.insecure_skip_tls_verify:
        raise CredentialError(
            "certificate-authority and insecure-skip-tls-verify contradict each other. Remove one."
        )
    if not _HOST_NAME.fullmatch(cluster.tls_server_name or "unset"):
        raise CredentialError("tls-server-name is not a host's name. Correct it, or remove it.")
    return Credentials((*_authorization(user), *_impersonation(user)), tls)


def _with_exec_credential(credentials: Credentials, issued: ExecCredential) -> Credentials:
    headers = (*credentials.headers, _bearer(issued.token)) if issued.token else credentials.headers
    tls = replace(credentials.tls, certificate=issued.certificate, key=issued.key)
    return Credentials(headers, tls)


def _authorization(user: KubeconfigUser) -> list[tuple[str, str]]:
    if user.username and (user.token or user.token_file):
        raise CredentialError("the user has both a token and a username. Remove one.")
    if user.token_file:
        try:
            return [_bearer(_read("tokenFile", user.token_file).decode(errors="replace"))]
        except CredentialError:
            if not user.token:
                raise
    if user.token:
        return [_bearer(user.token)]
    if user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return [("Authorization", f"Basic {pair}")]
    if user.auth_provider:
        return [_bearer(_provider_token(user.auth_provider))]
    return []


def _provider_token(provider: AuthProvider) -> str:
    if provider.name == "oidc" and provider.config.get("id-token"):
        return str(provider.config["id-token"])
    problem = "has no id-token" if provider.name == "oidc" else "is not supported"
    replacement = _PLUGINS.get(provider.name, "its vendor's")
    raise CredentialError(
        f"auth-provider {provider.name} {problem}. Change to an exec plugin ({replacement})."
    )


def _bearer(token: str) -> tuple[str, str]:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise CredentialError("the token is not one line of ASCII text. Fetch it again.")
    return "Authorization", f"Bearer {token}"


def _impersonation(user: KubeconfigUser) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise CredentialError("as-groups, as-uid and as-user-extra need a user. Set `as` too.")
    if not all(value.isprintable() for _, value in headers):
        raise CredentialError("a name to impersonate holds a control character. Remove it.")
    return headers


def _pem(setting: str, data: str, path: str) -> bytes:
    if not data:
        return _read(setting, path) if path else b""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise CredentialError(
            f"{setting}-data is not base64. Encode the PEM text, or fetch the kubeconfig again."
        ) from None


def _read(setting: str, path: str) -> bytes:
    if _NO_PATH.search(path):
        # Likely the secret itself, pasted under the wrong key, so it must not be quoted.
        raise CredentialError(f"{setting} is not a file's path. Put its content in a file.")
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        why = error.strerror
    else:
        if content.strip():
            return content
        why = "it is empty"
    raise CredentialError(f"cannot use {setting} {path}: {why}. Restore it, or correct the path.")
