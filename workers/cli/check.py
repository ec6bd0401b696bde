"""`broker check`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from broker.cli.options import json_option, redis_url_option
from broker.cli.output import json_line, show
from workers.cli.options import config_option, contexts_option, require_worker_extra

if TYPE_CHECKING:
    from workers.admin.report import Report


@click.command()
@config_option
@contexts_option
@json_option
@redis_url_option
def check(
    config: str | None, contexts: tuple[str, ...], as_json: bool, redis_url: str | None
) -> None:
    """Check Redis and each allowed context, as a worker started here would find them.

    Each problem is shown with a way to fix it. Nothing is changed. The exit code is 1 if there is
    an error, and 3 if Redis does not answer.

    \b
    Examples:
      broker check
      broker check --config workers.yaml --context east --json
    """
    require_worker_extra()

    import asyncio
    from dataclasses import asdict

    from broker.store.address import Address
    from workers.admin.check import check_all
    from workers.admin.config_file import read_settings
    from workers.cluster.selection import select_contexts
    from workers.kube.auth.contexts import load_contexts

    settings = read_settings(config)
    selection = select_contexts(settings, load_contexts(os.environ), contexts)
    reports = asyncio.run(check_all(Address.resolve(redis_url), settings, selection))
    for report in reports:
        if as_json:
            fields = asdict(report)
            sys.stdout.write(json_line(fields.pop("facts") | fields | {"ok": report.ok}))
        else:
            _show(report)
    if not reports[0].reachable:
        sys.exit(3)
    sys.exit(0 if all(report.ok for report in reports) else 1)


def _show(report: "Report") -> None:
    result = "ok" if report.ok else "FAILED"
    show(f"{'Redis' if report.kind == 'redis' else 'Context'} {report.name}: {result}")
    facts = report.facts
    if facts.get("version"):
        show(f"  version: {facts['version']}")
    if "server" in facts:
        show(f"  server: {facts['server']} ({'answers' if report.reachable else 'not reached'})")
        show(f"  authentication: {facts['authentication']}")
        show(f"  namespace: {facts['namespace']}")
    if isinstance(gpus := facts.get("gpus"), dict):
        show(f"  GPUs: {', '.join(f'{n} {model}' for model, n in gpus.items()) or 'none'}")
    if isinstance(rules := facts.get("rules"), list):
        for rule in rules:
            show(f"  rule: {rule}")
    if report.kind == "redis" and not report.findings:
        show("  persistence and eviction are safe")
    for finding in report.findings:
        show(f"  {finding.severity}: {finding.problem}")
        show(f"    remedy: {finding.remedy}")
