"""Writing kubeconfigs, and asking a cluster whom they stand for."""

import base64
import json
import os
import uuid

import yaml
from kubernetes_asyncio.client import AuthenticationV1Api

from workers.kube.api import Api, Resource, ResourceType
from workers.kube.auth.contexts import load_contexts

ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
EXEC_V1 = "client.authentication.k8s.io/v1"


class Kubeconfigs:
    """A folder that stands for one machine's files."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "config"
        self.mount = folder / "serviceaccount"

    def file(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def write(self, cluster, user, name="lab"):
        document = {
            "current-context": name,
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}}],
        }
        self.path.write_text(yaml.safe_dump(document))

    def load(self, **environ):
        environ = {"KUBECONFIG": str(self.path), "PATH": os.defpath, **environ}
        return load_contexts(environ, service_account_dir=self.mount)

    def api(self, cluster, user, environ=None, **options):
        self.write(cluster, user)
        return Api(self.load(**environ or {}).by_name["lab"], **options)

    def admin(self, cluster, settings=None, **options):
        return self.api(
            entry(cluster) | (settings or {}), {"token": cluster.plane.token}, **options
        )

    def plugin(self, script='cat "$HERE/grant"', **settings):
        """A user whose exec plugin is this shell script."""
        self.file("plugin", f'#!/bin/sh\necho >> "$HERE/runs"\n{script}\n').chmod(0o755)
        env = [{"name": "HERE", "value": str(self.folder)}]
        return {"exec": {"apiVersion": EXEC_V1, "command": "./plugin", "env": env, **settings}}

    def grant(self, **status):
        answer = {"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status}
        self.file("grant", json.dumps(answer))

    @property
    def plugin_runs(self):
        return (self.folder / "runs").read_text().count("\n")


def entry(cluster):
    """A real cluster's entry in a kubeconfig."""
    return {"server": cluster.plane.server, "certificate-authority": str(cluster.plane.authority)}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def new_account(cluster):
    """The user name and token of a new service account."""
    name = f"account-{uuid.uuid4().hex[:8]}"
    cluster.create(ACCOUNTS, {"metadata": {"name": name}})
    token = cluster.create(f"{ACCOUNTS}/{name}/token", {"spec": {}})["status"]["token"]
    return f"system:serviceaccount:default:{name}", token


def allow_viewing_pods(cluster, user):
    metadata = {"name": user.rpartition(":")[2]}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    cluster.create(f"{RBAC}/clusterroles", {"metadata": metadata, "rules": [rule]})
    binding = {
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "User", "name": user}],
    }
    cluster.create(f"{RBAC}/clusterrolebindings", binding)


async def user_info(api):
    review = await Resource(api, ResourceType("SelfSubjectReview", AuthenticationV1Api)).create({})
    return review["status"]["userInfo"]


async def whoami(api):
    return (await user_info(api))["username"]
