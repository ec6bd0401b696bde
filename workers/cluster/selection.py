"""Choosing the contexts that the worker config allows, and what it says of each."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from broker.errors import InvalidInput
from broker.model.problems import suggestion
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.kube.auth.contexts import Contexts, KubeContext
from workers.manifests.naming import install_of

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ContextSelection:
    """The contexts that the worker config allows, and those of them that this worker serves."""

    allowed: Mapping[str, KubeContext]
    served: Mapping[str, KubeContext]
    lacking: Sequence[str]
    """Listed in `allowed_contexts`, but unknown to this process."""


def select_contexts(
    settings: Settings, found: Contexts, only: Sequence[str] = ()
) -> ContextSelection:
    if not found.by_name:
        places = ", ".join(map(str, found.sources))
        raise InvalidInput(
            f"No kubeconfig with a context was found (looked in {places}). Set KUBECONFIG, or "
            "try the broker with `broker sandbox`."
        )
    known = ", ".join(found.by_name)
    listed = settings.kubernetes.allowed_contexts
    if listed is None and found.current is None:
        raise InvalidInput(
            "The kubeconfig has no current context. Run `kubectl config use-context`, or set "
            f"kubernetes.allowed_contexts in the worker config. There is: {known}."
        )
    names = list(found.by_name) if listed == "all" else listed or [found.current or ""]
    allowed = {name: found.by_name[name] for name in names if name in found.by_name}
    if not allowed:
        raise InvalidInput(f"None of kubernetes.allowed_contexts was found. There is: {known}.")
    for name in only:
        if name in found.by_name and name not in allowed:
            raise InvalidInput(
                f"The context {name!r} is not allowed. Add it to kubernetes.allowed_contexts in "
                "the worker config."
            )
        if name not in allowed:
            raise InvalidInput(f"There is no context {name!r}{suggestion(name, allowed) or '.'}")
    for name in settings.kubernetes.context_configs:
        if name not in found.by_name and name not in names:
            hint = suggestion(name, found.by_name)
            _log.warning("kubernetes.context_configs: there is no context %r%s", name, hint)
    served = {name: allowed[name] for name in only or allowed}
    return ContextSelection(allowed, served, [name for name in names if name not in allowed])


def config_of(settings: Settings, context: KubeContext, prefix: str) -> ContextConfig:
    own = settings.kubernetes.of(context.name)
    own.identity(context.name)  # Fails now rather than at the first launch.
    return ContextConfig(
        install=install_of(prefix),
        context=context.name,
        namespace=own.namespace or context.namespace,
        default_image=settings.default_image.removeprefix("docker:"),
        settings=own,
        policy=settings.policy,
        overlays=settings.kubernetes.overlays_of(context.name),
        metadata=settings.kubernetes.metadata_of(context.name),
        artifacts=settings.artifacts,
    )
