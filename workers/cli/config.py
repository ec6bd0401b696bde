"""`broker config`."""

import sys

import click

from broker.cli.options import json_option, redis_url_option
from broker.cli.output import json_line, show
from workers.cli.options import require_worker_extra


@click.group()
def config() -> None:
    """Show or change the rules that all workers share: owners, teams and scheduling.

    \b
    Examples:
      broker config show
      broker config apply workers.yaml
    """
    require_worker_extra()


@config.command("apply")
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@click.option("--allow-unsigned", is_flag=True, help="Let this file turn signatures off.")
@json_option
@redis_url_option
def apply(
    file: str, dry_run: bool, allow_unsigned: bool, as_json: bool, redis_url: str | None
) -> None:
    """Make the owners, teams and scheduling of a worker config the rules.

    Every worker follows them within seconds. This needs the workers' Redis user, or the operator's.

    \b
    Examples:
      broker config apply workers.yaml --dry-run
      broker config apply workers.yaml
    """
    from dataclasses import asdict

    from broker.errors import InvalidInput
    from broker.model.signing import public_key_of
    from broker.store.signing_key import KeyFile
    from workers.admin.apply_rules import apply_rules
    from workers.admin.config_file import read_settings
    from workers.cli.redis_session import author, in_redis
    from workers.ledger.rules import RulesLedger

    if not file:
        raise InvalidInput("FILE is empty. Name the worker config.")
    settings, key = read_settings(file), KeyFile().read()
    applied = in_redis(
        redis_url,
        lambda scripts: apply_rules(
            RulesLedger(scripts),
            settings,
            author(),
            public_key_of(key) if key else None,
            dry_run=dry_run,
            allow_unsigned=allow_unsigned,
        ),
    )
    if as_json:
        sys.stdout.write(json_line(asdict(applied)))
        return
    for line in applied.changes:
        show(line)
    for name in applied.removed_owners:
        show(f"Without its entry, {name}'s jobs wait until an admin cancels them or adds it again.")
    if applied.stored:
        show(f"Revision {applied.revision} is now in force.")
    else:
        why = "This was a dry run" if applied.changes else "The rules are the same"
        show(f"{why}, so nothing was changed.")


@config.command("show")
@json_option
@redis_url_option
def show_rules(as_json: bool, redis_url: str | None) -> None:
    """Print the rules in force, as a file that `broker config apply` accepts.

    \b
    Examples:
      broker config show > rules.yaml
      broker config show --json
    """
    import yaml

    from workers.cli.redis_session import in_redis
    from workers.config.rules import rules_of, without_defaults
    from workers.ledger.rules import RulesLedger

    stored = in_redis(redis_url, lambda scripts: RulesLedger(scripts).read())
    removed = sorted(stored.removed)
    if as_json:
        about = {"revision": stored.number, "author": stored.author, "signer": stored.signer}
        sys.stdout.write(json_line(about | rules_of(stored.rules) | {"removed_owners": removed}))
        return
    if stored.number:
        signed = f", with the signing key of {stored.signer}" if stored.signer else ""
        show(f"# Revision {stored.number}, from {stored.author}{signed}.")
    else:
        show("# No rules have been stored, so the defaults are in force.")
    if removed:
        show(f"# Removed owners, whose jobs do not start: {', '.join(removed)}")
    sys.stdout.write(yaml.safe_dump(without_defaults(stored.rules), sort_keys=False))
