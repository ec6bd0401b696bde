"""`broker lift-finalizers`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from broker.cli.options import json_option
from broker.cli.output import counted, json_line, say, show
from broker.errors import BrokerError
from workers.cli.options import config_option, contexts_option, require_worker_extra

if TYPE_CHECKING:
    from workers.config.context import ContextConfig
    from workers.kube.auth.contexts import KubeContext


@click.command("lift-finalizers")
@config_option
@contexts_option
@click.option("--dry-run", is_flag=True, help="Only list the pods.")
@json_option
def lift_finalizers(
    config: str | None, contexts: tuple[str, ...], dry_run: bool, as_json: bool
) -> None:
    """Lift this installation's finalizers from its pods, to uninstall with no worker.

    It needs a kubeconfig and BROKER_PREFIX, but no Redis. It stops no pod. Stop the workers first:
    without its finalizer, a pod can go before its outcome is recorded.

    \b
    Examples:
      broker lift-finalizers --dry-run
      broker lift-finalizers --context east
    """
    require_worker_extra()

    import asyncio

    from broker.store.address import Address
    from workers.admin.config_file import read_settings
    from workers.cluster.selection import config_of, select_contexts
    from workers.kube.auth.contexts import load_contexts
    from workers.kube.errors import KubeError

    settings, prefix = read_settings(config), Address.resolve().prefix
    failures = []
    for name, context in select_contexts(
        settings, load_contexts(os.environ), contexts
    ).served.items():
        try:
            pods = asyncio.run(_lift(context, config_of(settings, context, prefix), dry_run))
        except KubeError as error:
            failures.append(f"{name}: {error}")
            continue
        for pod in pods:
            if as_json:
                sys.stdout.write(json_line({"context": name, "pod": pod}))
            else:
                show(f"{name}  {pod}")
        say(f"{name}: {'would free' if dry_run else 'freed'} {counted(len(pods), 'pod')}.")
    if failures:
        raise BrokerError("\n".join(failures))


async def _lift(context: "KubeContext", config: "ContextConfig", dry_run: bool) -> list[str]:
    from workers.cluster.finalizers import lift_finalizers
    from workers.kube.api import Api

    async with Api(context, strict_tls=config.settings.strict_tls) as api:
        return await lift_finalizers(api, config, dry_run=dry_run)
