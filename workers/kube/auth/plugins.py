"""Running an exec credential plugin, such as `aws eks get-token`."""

import asyncio
import base64
import json
import math
import os
import shutil
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from broker.types import Json
from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.kubeconfig import ExecPlugin
from workers.kube.errors import CredentialError
from workers.kube.redaction import redact_output

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, repr=False)
class ExecCredential:
    """The token or certificate that a plugin printed."""

    token: str
    certificate: bytes
    key: bytes
    renew_at: float
    """Unix time, a little before it expires."""


async def run_plugin(
    plugin: ExecPlugin, context: KubeContext, authority: bytes, timeout: float
) -> ExecCredential:
    title = f"exec plugin {Path(plugin.command).name}"
    remedy = "Run its command by hand as the worker's user; it may need you to log in."
    if plugin.api_version not in _VERSIONS:
        raise CredentialError(f"{title} needs `apiVersion` set to {' or '.join(_VERSIONS)}.")
    if plugin.interactive_mode == "Always":
        raise CredentialError(
            f"{title} has `interactiveMode: Always`, and a worker has no terminal. "
            "Set it to IfAvailable, or use credentials that need no person."
        )
    command = shutil.which(plugin.command, path=context.environ.get("PATH", os.defpath))
    if command is None:
        hint = " ".join(plugin.install_hint.split()) or "Install it, or correct `command` or PATH."
        raise CredentialError(f"exec plugin {plugin.command} is missing or not executable. {hint}")

    variables = {variable.name: variable.value for variable in plugin.env}
    request = json.dumps(_request(plugin, context, authority), default=str)
    environ = {**context.environ, **variables, "KUBERNETES_EXEC_INFO": request}
    try:
        code, output, stderr = await _run([command, *plugin.args], environ, timeout)
    except TimeoutError:
        raise CredentialError(f"{title} did not finish in {timeout:g} s. {remedy}") from None
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "invalid `args` or `env`"
        raise CredentialError(f"{title} could not start: {why}. {remedy}") from None
    if code != 0:
        words = redact_output(stderr, secrets=variables.values())
        said = f' and said "{words}"' if words else ""
        raise CredentialError(f"{title} exited with code {code}{said}. {remedy}")
    try:
        return _exec_credential(output)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CredentialError(
            f"{title} printed no ExecCredential with a token, or a certificate and key. {remedy}"
        ) from None


async def _run(
    command: list[str], environ: dict[str, str], timeout: float
) -> tuple[int, bytes, bytes]:
    spawn = asyncio.create_subprocess_exec(
        *command,
        env=environ,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        # Plugins are often wrapper scripts; a group lets us end their children too.
        start_new_session=True,
    )
    # Cancelled while it starts a process, asyncio would wait for all of that one's children.
    starting = asyncio.ensure_future(spawn)
    try:
        async with asyncio.timeout(timeout):
            process = await asyncio.shield(starting)
            output, stderr = await process.communicate()
    except BaseException:
        process = await starting
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        # Bounded, because a child that left the group may hold the pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), 1)
        raise
    return await process.wait(), output, stderr


def _request(plugin: ExecPlugin, context: KubeContext, authority: bytes) -> Json:
    spec: Json = {"interactive": False}
    if plugin.provide_cluster_info:
        cluster = context.cluster
        extensions = {entry.name: entry.extension for entry in cluster.extensions}
        fields = {
            "server": context.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
            "config": extensions.get(_CLUSTER_EXTENSION),
        }
        spec["cluster"] = {name: value for name, value in fields.items() if value}
    return {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}


def _exec_credential(output: bytes) -> ExecCredential:
    status = json.loads(output)["status"]
    token, certificate, key = (
        (status.get(name) or "").strip()
        for name in ("token", "clientCertificateData", "clientKeyData")
    )
    if not token and not (certificate and key):
        raise ValueError("no credentials")
    renew_at = math.inf
    if expiry := status.get("expirationTimestamp"):
        expires = datetime.fromisoformat(expiry).timestamp()
        # Early, so that it does not run out on its way to the server.
        renew_at = expires - min(10.0, max(0.0, expires - time.time()) / 5)
    return ExecCredential(token, certificate.encode(), key.encode(), renew_at)
