"""`resources.ports`: the objects that expose rank 0's ports, and the addresses that they give."""

from collections.abc import Iterable, Iterator

from broker.model.job import overrides_of
from broker.model.records import Endpoint
from broker.types import Json
from workers.manifests import naming, templating
from workers.manifests.inputs import PodInputs
from workers.manifests.owned_objects import Kind, identified, labels_of, name_of
from workers.manifests.privileges import Privilege

ADDRESSED_BY: dict[str, Kind] = {"loadbalancer": "Service", "ingress": "Ingress"}
"""The object whose status gives the address, in each mode that has one."""

_SERVICE = templating.FOLDER / "service.json.j2"
_INGRESS = templating.FOLDER / "ingress.json.j2"


def declare_ports(main: Json, inputs: PodInputs) -> None:
    declared = main.get("ports") or []
    known = {each.get("containerPort") for each in declared if each.get("protocol") != "UDP"}
    if more := [{"containerPort": port} for port in inputs.option.ports if port not in known]:
        main["ports"] = [*declared, *more]


def exposing(inputs: PodInputs) -> list[Json]:
    """The Service, and the Ingress, that the context's mode calls for."""
    if not _has_objects(inputs):
        return []
    config, spec, settings = inputs.config, inputs.spec, inputs.config.settings
    name, domain = (
        name_of(config, "Service", inputs.job_id, inputs.attempt),
        settings.ingress.domain,
    )
    values = {
        "job": {"id": inputs.job_id, "name": spec.name, "owner": inputs.owner, "group": spec.group},
        "context": config.context,
        "namespace": config.namespace,
        "name": name,
        "mode": settings.ports,
        "ports": inputs.option.ports,
        "selector": labels_of(inputs) | {naming.RANK: "0"},
        "hosts": {port: f"{name}-{port}.{domain}" for port in inputs.option.ports if domain},
        **dict(settings.ingress),
    }
    own = overrides_of(spec).custom_metadata
    metadata = [own.model_dump(exclude_defaults=True)] if own else []
    service = templating.render(settings.service_template or _SERVICE, "a Service", **values)
    manifests = [identified(service, "Service", inputs, metadata)]
    if settings.ports == "ingress":
        ingress = templating.render(settings.ingress_template or _INGRESS, "an Ingress", **values)
        manifests.append(identified(ingress, "Ingress", inputs, metadata))
    return manifests


def privileges_of_ports(inputs: PodInputs) -> Iterator[Privilege]:
    """Controllers obey annotations, which can make a load balancer public or claim a host name.

    Kubernetes reserves those with no prefix for users.
    """
    if _has_objects(inputs) and (own := overrides_of(inputs.spec).custom_metadata):
        yield from (Privilege("port_annotations", key) for key in own.annotations if "/" in key)


def endpoints_at(host: str | None, ports: Iterable[int]) -> list[Endpoint]:
    return [Endpoint(port=port, address=host and f"{_bracketed(host)}:{port}") for port in ports]


def endpoints_of(kind: Kind, manifest: Json) -> list[Endpoint]:
    """Read from the object, so that they hold for an administrator's own template too."""
    spec = manifest.get("spec") or {}
    balancers = ((manifest.get("status") or {}).get("loadBalancer") or {}).get("ingress") or [{}]
    host = balancers[0].get("hostname") or balancers[0].get("ip")
    if kind == "Ingress":
        return list(_routes(spec, host and _bracketed(host)))
    endpoints = []
    for each in spec.get("ports") or ():
        [outer], target = endpoints_at(host, [each["port"]]), each.get("targetPort")
        port = target if isinstance(target, int) else each["port"]
        endpoints.append(Endpoint(port=port, address=outer.address))
    return endpoints


def _routes(spec: Json, controller: str | None) -> Iterator[Endpoint]:
    scheme = "https" if spec.get("tls") else "http"
    for rule in spec.get("rules") or ():
        host = rule.get("host") or controller
        for route in (rule.get("http") or {}).get("paths") or ():
            # Up to where a regular expression's groups begin.
            path = (route.get("path") or "").partition("(")[0].rstrip("/")
            if port := ((route["backend"].get("service") or {}).get("port") or {}).get("number"):
                yield Endpoint(port=port, address=host and f"{scheme}://{host}{path}/")


def _has_objects(inputs: PodInputs) -> bool:
    return bool(inputs.option.ports) and inputs.config.settings.ports in ADDRESSED_BY


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
