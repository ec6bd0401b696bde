"""What `broker check` does: it checks Redis, and then all contexts at once."""

import asyncio
from collections.abc import Mapping, Sequence

from broker.errors import InvalidInput
from broker.store.address import Address
from workers.admin.check_context import check_context
from workers.admin.check_redis import check_redis
from workers.admin.report import Finding, Report
from workers.cluster.selection import ContextSelection, config_of
from workers.config.settings import Settings
from workers.kube.auth.contexts import KubeContext


async def check_all(
    address: Address, settings: Settings, selection: ContextSelection
) -> list[Report]:
    policy = settings.policy if settings.model_fields_set else None
    redis, identities = await check_redis(address, policy)
    served = await asyncio.gather(
        *(_check(each, settings, address.prefix, identities) for each in selection.served.values())
    )
    _flag_duplicate_contexts(served)
    lacking = Finding(
        "it is allowed, but this worker's kubeconfig lacks it, so it is skipped",
        "add it to KUBECONFIG, unless another worker serves it",
        "warning",
    )
    skipped = [Report("context", name, findings=[lacking]) for name in selection.lacking]
    return [redis, *served, *skipped]


def _flag_duplicate_contexts(reports: Sequence[Report]) -> None:
    """Before any worker has run there is no identity to compare, but the addresses may tell."""
    names: dict[object, str] = {}
    for report in reports:
        if report.ok:
            place = (report.facts["server"], report.facts["namespace"])
            if (other := names.setdefault(place, report.name)) != report.name:
                problem = f"it is the same cluster and namespace as context {other!r}"
                remedy = "allow only one of them, or give this one a namespace of its own"
                report.findings.append(Finding(problem, remedy))


async def _check(
    context: KubeContext, settings: Settings, prefix: str, identities: Mapping[str, str]
) -> Report:
    try:
        config = config_of(settings, context, prefix)
    except InvalidInput as error:
        return Report(
            "context", context.name, findings=[Finding(str(error), "fix the worker config")]
        )
    return await check_context(context, config, identities)
