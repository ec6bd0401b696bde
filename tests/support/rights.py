"""What an account may do, in the API server's own words."""

import ssl
from base64 import b64decode
from itertools import product

import yaml

from workers.cluster.permissions import permissions_for
from workers.config.context import ContextConfig, ContextSettings
from workers.sandbox.rest import Rest

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
EVERYONES = {"selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"}


def rest_of(kubeconfig: str) -> Rest:
    config = yaml.safe_load(kubeconfig)
    cluster = config["clusters"][0]["cluster"]
    authority = b64decode(cluster["certificate-authority-data"]).decode()
    tls = ssl.create_default_context(cadata=authority)
    return Rest(cluster["server"], tls, config["users"][0]["user"]["token"])


def rest_as(cluster, namespace, account) -> Rest:
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    tls = ssl.create_default_context(cafile=cluster.plane.authority)
    return Rest(cluster.plane.server, tls, cluster.create(path, {"spec": {}})["status"]["token"])


def rights(rest: Rest, namespace: str):
    """Pairs of what is allowed in this namespace, and in any other."""

    def within(name):
        status = rest.create(REVIEWS, {"spec": {"namespace": name}})["status"]
        assert not status["incomplete"]
        return {
            each
            for rule in status["resourceRules"]
            for each in product(rule["apiGroups"], rule["resources"], rule["verbs"])
            if each[1] not in EVERYONES
        }

    return within(namespace), within("elsewhere")


def listed(*, namespace_only=False, **settings):
    """The same, as workers/cluster/permissions.py has it."""
    site = ContextConfig("any", "any", "any", "any", ContextSettings(**settings))
    granted = [each for each in permissions_for(site) if not (namespace_only and each.cluster_wide)]

    def spelt(permissions):
        return {(each.group, each.resource, verb) for each in permissions for verb in each.verbs}

    return spelt(granted), spelt(each for each in granted if each.cluster_wide)
