"""All the checks, side by side."""

import asyncio
from collections.abc import Mapping

from broker.errors import InvalidInput
from broker.store.address import Address
from workers.checking.context import check_context
from workers.checking.redis import check_redis
from workers.checking.report import Finding, Report
from workers.configuration import Selection, site_of
from workers.kube.contexts import KubeContext
from workers.settings import Settings


async def check_all(address: Address, settings: Settings, selection: Selection) -> list[Report]:
    redis, identities = await check_redis(address)
    served = await asyncio.gather(
        *(_check(each, settings, address.prefix, identities) for each in selection.served.values())
    )
    lacking = Finding(
        "it is allowed, but this worker's kubeconfig lacks it, so it is skipped",
        "add it to KUBECONFIG, unless another worker serves it",
        "warning",
    )
    skipped = [Report("context", name, findings=[lacking]) for name in selection.lacking]
    return [redis, *served, *skipped]


async def _check(
    context: KubeContext, settings: Settings, prefix: str, identities: Mapping[str, str]
) -> Report:
    try:
        site = site_of(settings, context, prefix)
    except InvalidInput as error:
        return Report(
            "context", context.name, findings=[Finding(str(error), "mend the workers' file")]
        )
    return await check_context(context, site, identities)
