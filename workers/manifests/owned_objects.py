"""The objects that an attempt has beside its pods: a Service, an Ingress, its ranks' SSH key."""

from collections.abc import Sequence
from typing import Literal

from broker.types import Json
from workers.config.context import Site
from workers.manifests import naming
from workers.manifests.inputs import PodOrder
from workers.manifests.merging import merge

Kind = Literal["Service", "Ingress", "Secret"]

_COLLECTIONS: dict[Kind, str] = {
    "Service": "/api/v1/namespaces/{}/services",
    "Ingress": "/apis/networking.k8s.io/v1/namespaces/{}/ingresses",
    "Secret": "/api/v1/namespaces/{}/secrets",
}


def collection_of(site: Site, kind: Kind) -> str:
    return _COLLECTIONS[kind].format(site.namespace)


def path_of(site: Site, kind: Kind, job_id: str, attempt: int) -> str:
    return f"{collection_of(site, kind)}/{name_of(site, kind, job_id, attempt)}"


def name_of(site: Site, kind: Kind, job_id: str, attempt: int) -> str:
    name = naming.ssh_key_name if kind == "Secret" else naming.service_name
    return name(site.install, job_id, attempt)


def labels_of(order: PodOrder) -> dict[str, str]:
    return {
        naming.JOB: order.job_id,
        naming.ATTEMPT: str(order.attempt),
        naming.INSTALL: order.site.install,
    }


def identified(manifest: Json, kind: Kind, order: PodOrder, more: Sequence[Json] = ()) -> Json:
    """With the administrator's custom_metadata, then `more`, then what it is found by."""
    site = order.site
    own = {
        "name": name_of(site, kind, order.job_id, order.attempt),
        "namespace": site.namespace,
        "labels": labels_of(order),
        "annotations": {"broker/owner": order.owner},
    }
    for layer in (*site.metadata, *more, own):
        merge(manifest, {"metadata": layer})
    return manifest | {"kind": kind}
