"""What `broker check` does: it checks Redis, and then all contexts at once."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence

from broker.errors import InvalidInput
from broker.store.address import Address
from workers.admin.check_context import check_context
from workers.admin.check_redis import check_redis
from workers.admin.report import Finding, Report
from workers.artifacts.bucket import bucket_of
from workers.artifacts.errors import ArtifactError
from workers.cluster.selection import ContextSelection, config_of
from workers.config.artifacts import ArtifactSettings
from workers.config.settings import Settings
from workers.kube.auth.contexts import KubeContext

_BUCKET_SECONDS = 15.0


async def check_all(
    address: Address, settings: Settings, selection: ContextSelection
) -> list[Report]:
    policy = settings.policy if settings.model_fields_set else None
    redis, identities = await check_redis(address, policy)
    redis.findings += await _check_bucket(settings.artifacts)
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


async def _check_bucket(settings: ArtifactSettings) -> list[Finding]:
    """It leaves nothing in the bucket."""

    async def one_part() -> AsyncIterator[bytes]:
        yield b"broker check"

    try:
        if bucket := bucket_of(settings):
            async with asyncio.timeout(_BUCKET_SECONDS):
                await bucket.write(name := f"check/{secrets.token_hex(8)}", one_part())
                await anext(bucket.read(name, 1))
                await bucket.delete([name])
    except (ArtifactError, TimeoutError) as error:
        cause = str(error.__cause__ or "").partition("\n")[0] or "it did not answer"
        remedy = "check artifacts.url and artifacts.endpoint, and the worker's AWS_ variables"
        return [Finding(f"the bucket {settings.url} cannot be used: {cause}", remedy)]
    return []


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
