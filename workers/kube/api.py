"""One cluster's API, by kind of object, with dictionaries in and out.

    await api.pods("ml").create(manifest, field_validation="Strict")

Each call is a method of one of kubernetes_asyncio's API classes, and its `options` are that
method's keywords. Answers are read raw, since the library's models cost several times the request.
"""

from collections.abc import AsyncGenerator, Callable, Container
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, Literal

from kubernetes_asyncio import client
from pydantic.alias_generators import to_snake

from broker.types import Json
from workers.kube.errors import ApiError
from workers.kube.transport import Guard, Read, Send, Transport

PAGE_SIZE = 500
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class ResourceType:
    """A kind of object, and the library's API class that has the methods for it."""

    def __init__(self, kind: str, api_class: type) -> None:
        self.kind = kind
        self.api_class = api_class
        self.snake_name = to_snake(kind)

    def __get__(self, api: "Api", _: type) -> Callable[..., "Resource"]:
        """As an attribute of `Api`, it is a method that takes a namespace, or none."""
        return partial(Resource, api, self)


class Resource:
    """The objects of one kind in one namespace or, with no namespace, in the whole cluster.

    A `guard` runs after all waiting, just before each send, and may raise to prevent it.
    """

    def __init__(self, transport: Transport, of: ResourceType, namespace: str = "") -> None:
        self.kind = of.kind
        self._transport = transport
        self._type = of
        self._namespace = namespace

    async def get(self, name: str) -> Json:
        return await self._transport.call(self._method("read", name=name))

    async def find(self, name: str, absent: Container[int] = (404,)) -> Json | None:
        """Like `get`, but None if the answer's status is one of `absent`."""
        try:
            return await self.get(name)
        except ApiError as error:
            if error.status not in absent:
                raise
            return None

    async def create(self, body: Json, *, guard: Guard | None = None, **options: Any) -> Json:
        return await self._transport.call(self._method("create", body=body, **options), body, guard)

    async def replace(self, name: str, body: Json) -> Json:
        return await self._transport.call(self._method("replace", name=name, body=body), body)

    async def patch(
        self,
        name: str,
        body: Json | list[Json],
        patch_type: Literal["merge", "strategic", "json"] = "merge",
        **options: Any,
    ) -> Json:
        options["_content_type"] = _PATCH_TYPES[patch_type]
        send = self._method("patch", name=name, body=body, **options)
        return await self._transport.call(send, body)

    async def delete(
        self, name: str, body: Json | None = None, *, guard: Guard | None = None
    ) -> Json:
        """`body` is Kubernetes' DeleteOptions."""
        return await self._transport.call(self._method("delete", name=name, body=body), body, guard)

    async def pages(self, **options: Any) -> AsyncGenerator[Json, None]:
        """A list, page by page, all of one resource version. Each has `items` and `metadata`."""
        options.setdefault("limit", PAGE_SIZE)
        while True:
            page = await self._transport.call(self._method("list", **options))
            page["items"] = page.get("items") or []
            page["metadata"] = page.get("metadata") or {}
            options["_continue"] = page["metadata"].get("continue")
            yield page
            if not options["_continue"]:
                return

    def watch(self, **options: Any) -> AbstractAsyncContextManager[Read]:
        """One stream of events, as bytes. `Watch` parses them, and reconnects."""
        return self._transport.stream(self._method("list", watch=True, **options))

    def _method(self, verb: str, subresource: str = "", **arguments: Any) -> Send:
        """Binds the library's method, such as `CoreV1Api.patch_namespaced_pod_status`."""
        api_class, noun = self._type.api_class, self._type.snake_name
        if self._namespace:
            noun, arguments["namespace"] = f"namespaced_{noun}", self._namespace
        elif hasattr(api_class, f"{verb}_{noun}_for_all_namespaces"):
            noun += "_for_all_namespaces"
        method = getattr(api_class, "_".join(filter(None, (verb, noun, subresource))))
        return lambda api_client: method(api_class(api_client), **arguments, _preload_content=False)


class Api(Transport):
    """One cluster's API. Each kind of object that the broker uses is one line here."""

    access_reviews = ResourceType("SelfSubjectAccessReview", client.AuthorizationV1Api)
    cluster_role_bindings = ResourceType("ClusterRoleBinding", client.RbacAuthorizationV1Api)
    cluster_roles = ResourceType("ClusterRole", client.RbacAuthorizationV1Api)
    events = ResourceType("Event", client.CoreV1Api)
    ingresses = ResourceType("Ingress", client.NetworkingV1Api)
    limit_ranges = ResourceType("LimitRange", client.CoreV1Api)
    namespaces = ResourceType("Namespace", client.CoreV1Api)
    nodes = ResourceType("Node", client.CoreV1Api)
    pods = ResourceType("Pod", client.CoreV1Api)
    resource_claims = ResourceType("ResourceClaim", client.ResourceV1Api)
    resource_quotas = ResourceType("ResourceQuota", client.CoreV1Api)
    resource_slices = ResourceType("ResourceSlice", client.ResourceV1Api)
    role_bindings = ResourceType("RoleBinding", client.RbacAuthorizationV1Api)
    roles = ResourceType("Role", client.RbacAuthorizationV1Api)
    runtime_classes = ResourceType("RuntimeClass", client.NodeV1Api)
    secrets = ResourceType("Secret", client.CoreV1Api)
    service_accounts = ResourceType("ServiceAccount", client.CoreV1Api)
    services = ResourceType("Service", client.CoreV1Api)

    def of_kind(self, kind: str, namespace: str = "") -> Resource:
        """The same, by a manifest's `kind`."""
        return Resource(self, TYPES[kind], namespace)


TYPES = {each.kind: each for each in vars(Api).values() if isinstance(each, ResourceType)}
