"""Which account `broker kubeconfig` makes in which context."""

import re
from collections.abc import Sequence

from broker.errors import InvalidInput
from workers.admin.accounts.manifests import Account, Reach
from workers.cluster.permissions import permissions_for
from workers.cluster.selection import Selection, config_of, select_contexts
from workers.config.context import OWN_ACCOUNT
from workers.config.settings import Settings
from workers.kube.auth.contexts import Contexts, KubeContext


def chosen_contexts(settings: Settings, found: Contexts, named: Sequence[str]) -> Selection:
    """As a worker chooses, but a workers' file that lists none lets any be named."""
    if named and settings.kubernetes.allowed_contexts is None:
        opened = settings.kubernetes.model_copy(update={"allowed_contexts": "all"})
        settings = settings.model_copy(update={"kubernetes": opened})
    return select_contexts(settings, found, named)


def account_in(
    context: KubeContext, settings: Settings, name: str, namespace: str | None, reach: Reach
) -> Account:
    config = config_of(settings, context, prefix="any")
    for option, value in (("--service-account", name), ("--namespace", namespace)):
        if value is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            raise InvalidInput(f"{option}: {value!r} is not up to 63 small letters, digits and -.")
    if namespace and config.settings.namespace not in (None, namespace):
        raise InvalidInput(
            f"--namespace is {namespace}, but the workers' file puts the jobs of {context.name} "
            f"in {config.namespace}, where the account would have no rights. Change one of them."
        )
    of_pods = ("default", OWN_ACCOUNT, config.settings.service_account(context.name))
    if name in of_pods and reach != "existing":
        raise InvalidInput(
            f"--service-account: pods run as {name}, and would get the worker's rights. "
            "Choose another name."
        )
    return Account(name, namespace or config.namespace, reach, permissions_for(config))
