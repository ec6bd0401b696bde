"""`broker kubeconfig`."""

import os
import stat
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from broker.cli.output import say, show
from workers.cli.options import config_option, require_worker_extra

if TYPE_CHECKING:
    from workers.admin.accounts.manifests import Scope


@click.command()
@config_option
@click.option(
    "--context",
    "contexts",
    metavar="NAME",
    multiple=True,
    help="Create the account in this context. You can repeat this option. Default: the contexts "
    "that the worker config allows, or else the current context.",
)
@click.option(
    "--namespace",
    metavar="NAME",
    help="The namespace for the account and the jobs. Default: the namespace in the worker "
    "config, or else the context's.",
)
@click.option(
    "--service-account",
    metavar="NAME",
    default="broker-worker",
    help="The account's name. Default: broker-worker.",
)
@click.option("--existing", is_flag=True, help="Make only a token, for an account that exists.")
@click.option("--namespace-only", is_flag=True, help="Grant nothing outside the namespace.")
@click.option("--super-user", is_flag=True, help="Grant cluster-admin, which no worker needs.")
@click.option("--dry-run", is_flag=True, help="Print the manifests, and contact no cluster.")
def kubeconfig(
    config: str | None,
    contexts: tuple[str, ...],
    namespace: str | None,
    service_account: str,
    existing: bool,
    namespace_only: bool,
    super_user: bool,
    dry_run: bool,
) -> None:
    """Create an account for the worker, and print a kubeconfig for it.

    Run this command with an administrator's kubeconfig. The account gets only the rights
    that a worker with this worker config needs. If you run the command again, it updates the
    roles, and earlier kubeconfigs keep working. The output holds a token, so keep it private.

    \b
    Examples:
      (umask 077; broker kubeconfig --namespace ml > worker.kubeconfig)
      broker kubeconfig --config workers.yaml --context east --context west
      broker kubeconfig --namespace ml --namespace-only --dry-run
    """
    flags: dict[Scope, bool] = {
        "existing": existing,
        "namespace": namespace_only,
        "super-user": super_user,
    }
    scopes: list[Scope] = [scope for scope, given in flags.items() if given] or ["cluster"]
    if len(scopes) > 1:
        raise click.UsageError("Give only one of --existing, --namespace-only and --super-user.")
    require_worker_extra()

    import asyncio

    import yaml

    from workers.admin.accounts.manifests import wanted
    from workers.admin.accounts.provisioning import account_in, chosen_contexts, provision
    from workers.admin.config_file import read_settings
    from workers.kube.auth.contexts import load_contexts

    settings = read_settings(config)
    selection = chosen_contexts(settings, load_contexts(os.environ), contexts)
    accounts = [
        (context, account_in(context, settings, service_account, namespace, scopes[0]))
        for context in selection.served.values()
    ]
    for name in () if contexts else selection.lacking:
        say(f"{name}: warning: your kubeconfig lacks this context, so it is skipped")
    if dry_run:
        for context, account in accounts:
            show(f"# Context {context.name}")
            yaml.safe_dump_all(wanted(account), sys.stdout, explicit_start=True, sort_keys=False)
        return
    sys.stdout.write(asyncio.run(provision(accounts, settings, say)))
    _warn_of_readers()


def _warn_of_readers() -> None:
    with suppress(OSError):
        mode = os.fstat(sys.stdout.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
            say("warning: others can read the file, which holds a token. Run `chmod 600` on it.")
