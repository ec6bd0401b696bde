"""What `broker kubeconfig` does: an account in each context, and one kubeconfig for them all."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import TypeVar
from urllib.parse import urlsplit

from broker.errors import BrokerError, InvalidInput
from workers.admin.accounts.apply import AccountApplier, AccountToken
from workers.admin.accounts.kubeconfig import KubeconfigEntry, kubeconfig_of
from workers.admin.accounts.manifests import Account, Scope
from workers.admin.check_context import remedy_for
from workers.cluster.permissions import permissions_for
from workers.cluster.selection import ContextSelection, config_of, select_contexts
from workers.config.context import OWN_ACCOUNT
from workers.config.settings import Settings
from workers.kube.api import Api
from workers.kube.auth.contexts import Contexts, KubeContext
from workers.kube.auth.proxies import is_loopback
from workers.kube.errors import ApiError, KubeError

_T = TypeVar("_T")
_TIMEOUT_SECONDS = 10


def chosen_contexts(settings: Settings, found: Contexts, named: Sequence[str]) -> ContextSelection:
    """The contexts that a worker would serve. If the worker config lists none, any may be named."""
    if named and settings.kubernetes.allowed_contexts is None:
        allow_all = settings.kubernetes.model_copy(update={"allowed_contexts": "all"})
        settings = settings.model_copy(update={"kubernetes": allow_all})
    return select_contexts(settings, found, named)


def account_in(
    context: KubeContext, settings: Settings, name: str, namespace: str | None, scope: Scope
) -> Account:
    config = config_of(settings, context, prefix="any")
    for option, value in (("--service-account", name), ("--namespace", namespace)):
        if value is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            raise InvalidInput(f"{option}: {value!r} is not up to 63 small letters, digits and -.")
    if namespace and config.settings.namespace not in (None, namespace):
        raise InvalidInput(
            f"--namespace is {namespace}, but the worker config puts the jobs of {context.name} "
            f"in {config.namespace}, where the account would have no rights. Change one of them."
        )
    used_by_pods = ("default", OWN_ACCOUNT, config.settings.service_account(context.name))
    if name in used_by_pods and scope != "existing":
        raise InvalidInput(
            f"--service-account: pods run as {name}, and would get the worker's rights. "
            "Choose another name."
        )
    return Account(name, namespace or config.namespace, scope, permissions_for(config))


async def provision(
    accounts: Sequence[tuple[KubeContext, Account]], settings: Settings, say: Callable[[str], None]
) -> str:
    """No cluster is changed until all of them have accepted a dry run."""

    def reporter_for(context: KubeContext) -> Callable[[str], None]:
        return lambda line: say(f"{context.name}: {line}")

    async with AsyncExitStack() as cleanup:
        appliers = {}
        for context, account in accounts:
            strict = settings.kubernetes.of(context.name).strict_tls
            api = Api(context, timeout=_TIMEOUT_SECONDS, strict_tls=strict)
            await cleanup.enter_async_context(api)
            appliers[context] = AccountApplier(api, account, reporter_for(context))
        await _in_each_context(appliers, AccountApplier.dry_run, "Nothing was changed.")
        tokens = await _in_each_context(
            appliers, AccountApplier.apply, "Run the command again to finish."
        )
    entries = []
    for (context, account), token in zip(accounts, tokens, strict=True):
        for note in _notes(context, account, token):
            reporter_for(context)(note)
        entries.append(KubeconfigEntry(context, account.namespace, token.text))
    return kubeconfig_of(entries)


async def _in_each_context(
    appliers: dict[KubeContext, AccountApplier],
    step: Callable[[AccountApplier], Awaitable[_T]],
    advice: str,
) -> list[_T]:
    answers = await asyncio.gather(*map(step, appliers.values()), return_exceptions=True)
    results, failures = [], []
    for context, answer in zip(appliers, answers, strict=True):
        if isinstance(answer, KubeError):
            failures += [f"{context.name}: {answer}", f"  remedy: {_remedy(answer, context)}"]
        elif isinstance(answer, BrokerError):
            failures.append(f"{context.name}: {answer}")
        elif isinstance(answer, BaseException):
            raise answer
        else:
            results.append(answer)
    if failures:
        raise BrokerError("\n".join([*failures, advice]))
    return results


def _remedy(error: KubeError, context: KubeContext) -> str:
    if isinstance(error, ApiError) and error.status == 403:
        return (
            "use an administrator's kubeconfig, add --namespace-only if you administer one "
            "namespace, or hand the output of --dry-run to an administrator"
        )
    return remedy_for(error, context)


def _notes(context: KubeContext, account: Account, token: AccountToken) -> Iterator[str]:
    yield f"the account is {account.name} in namespace {account.namespace}"
    if account.scope == "super-user":
        yield "warning: it may do anything in this cluster"
    if token.expires:
        yield (
            "warning: the cluster gave no permanent token, so this one expires at "
            f"{token.expires}. Run the command again before then"
        )
    if is_loopback(urlsplit(context.server).hostname or ""):
        yield f"warning: {context.server} is reached only from this machine's own network"
