"""Reading the workers' file, and choosing the contexts that it allows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from broker.errors import InvalidInput
from broker.jobfiles.drafts import Draft, Flaw
from broker.jobfiles.from_yaml import yaml_drafts
from broker.jobfiles.text import open_text, require_text
from broker.model.problems import problems_of, suggestion
from workers.kube.contexts import Contexts, KubeContext
from workers.pods.naming import install_of
from workers.pods.order import Site
from workers.rehearsal import first_problem
from workers.settings import Settings

_log = logging.getLogger(__name__)


def read_settings(path: str | None) -> Settings:
    if not path:
        return Settings()
    try:
        with open_text(path) as stream:
            text = stream.read()
        require_text(text)
        draft = _only_draft(text)
    except Flaw as flaw:
        raise InvalidInput(flaw.describe(path)) from None
    try:
        fields = _without_blanks(draft.fields or {})
        settings = Settings.model_validate(fields, context={"folder": Path(path).absolute().parent})
    except ValidationError as error:
        problems = list(problems_of(error, Settings))
    else:
        if (problem := first_problem(settings)) is None:
            return settings
        problems = [problem]
    flaws = [Flaw(draft.line_of(each.path), each.message, each.path) for each in problems]
    raise InvalidInput([flaw.describe(path) for flaw in flaws])


def _only_draft(text: str) -> Draft:
    drafts = []
    for found in yaml_drafts(text):
        if isinstance(found, Flaw):
            raise found
        drafts.append(found)
    if len(drafts) > 1:
        raise Flaw(1, "must be one map of settings")
    return drafts[0] if drafts else Draft({}, lambda _: 1)


def _without_blanks(value: Any) -> Any:
    """A blank setting is as good as left out. Only within pod_config does a null mean more."""
    if not isinstance(value, dict):
        return value
    return {
        key: each if key == "pod_config" else _without_blanks(each)
        for key, each in value.items()
        if each is not None
    }


@dataclass(frozen=True)
class Selection:
    allowed: Mapping[str, KubeContext]
    served: Mapping[str, KubeContext]
    lacking: Sequence[str]
    """Listed in `allowed_contexts`, but unknown to this process."""


def select_contexts(settings: Settings, found: Contexts, only: Sequence[str] = ()) -> Selection:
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
            f"kubernetes.allowed_contexts in the workers' file. There is: {known}."
        )
    names = list(found.by_name) if listed == "all" else listed or [found.current or ""]
    allowed = {name: found.by_name[name] for name in names if name in found.by_name}
    if not allowed:
        raise InvalidInput(f"None of kubernetes.allowed_contexts was found. There is: {known}.")
    for name in only:
        if name in found.by_name and name not in allowed:
            raise InvalidInput(
                f"The context {name!r} is not allowed. Add it to kubernetes.allowed_contexts in "
                "the workers' file."
            )
        if name not in allowed:
            raise InvalidInput(f"There is no context {name!r}{suggestion(name, allowed) or '.'}")
    for name in settings.kubernetes.context_configs:
        if name not in found.by_name and name not in names:
            hint = suggestion(name, found.by_name)
            _log.warning("kubernetes.context_configs: there is no context %r%s", name, hint)
    served = {name: allowed[name] for name in only or allowed}
    return Selection(allowed, served, [name for name in names if name not in allowed])


def site_of(settings: Settings, context: KubeContext, prefix: str) -> Site:
    own = settings.kubernetes.of(context.name)
    own.identity(context.name)  # Fails now rather than at the first launch.
    return Site(
        install=install_of(prefix),
        context=context.name,
        namespace=own.namespace or context.namespace,
        default_image=settings.default_image.removeprefix("docker:"),
        settings=own,
        policy=settings.policy,
        overlays=settings.kubernetes.overlays_of(context.name),
        metadata=settings.kubernetes.metadata_of(context.name),
    )
