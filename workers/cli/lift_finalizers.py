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
@click.option("--dry-run", is_flag=True, help="List the pods, but change nothing.")
@json_option
def lift_finalizers(
    config: str | None, contexts: tuple[str, ...], dry_run: bool, as_json: bool
) -> None:
    """Remove the broker's finalizers from its pods, to uninstall it without a worker.

    The command needs a kubeconfig and the installation's BROKER_PREFIX, but no Redis. It does not
    stop any pod. Stop the workers first, because a pod without its finalizer can disappear before
    its outcome is recorded.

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
            pods = asyncio.run(_remove(context, config_of(settings, context, prefix), dry_run))
        except KubeError as error:
            failures.append(f"{name}: {error}")
            continue
        for pod in pods:
            if as_json:
                sys.stdout.write(json_line({"context": name, "pod": pod}))
            else:
                show(f"{name}  {pod}")
        verb = "would remove" if dry_run else "removed"
        say(f"{name}: {verb} the finalizer from {counted(len(pods), 'pod')}.")
    if failures:
        raise BrokerError("\n".join(failures))


async def _remove(context: "KubeContext", config: "ContextConfig", dry_run: bool) -> list[str]:
    from workers.cluster.finalizers import remove_finalizers
    from workers.kube.api import Api

    async with Api(context, strict_tls=config.settings.strict_tls) as api:
        return await remove_finalizers(api, config, dry_run=dry_run)
