"""`broker render`."""

import sys

import click

from broker.cli.job_input import JobCommand, JobInput
from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import json_line, say, show
from broker.errors import Refused, Unreachable

_UNAVAILABLE_REASONS = {"WorkerDown", "ContextNotReady", "UnknownContext", "RedisFull"}


@click.command(cls=JobCommand)
@json_option
@redis_url_option
def render(jobs: JobInput, as_json: bool, redis_url: str | None) -> None:
    """Print the manifests that each context's worker would create for jobs.

    Nothing is launched. The pods have a placeholder for the job's id, and are not pinned to a node.

    \b
    Examples:
      broker render train.yaml
      broker render --context east --json train.yaml
    """
    from broker.jobfiles import as_yaml

    specs = list(jobs.read())
    renderings = connect(redis_url).render_many(specs)
    for each in renderings:
        if each.message:
            say(f"{each.context}: {each.name + ': ' if each.name else ''}{each.message}")
        for manifest in each.manifests:
            if as_json:
                sys.stdout.write(json_line(manifest))
            else:
                show(f"--- # {each.context}")
                sys.stdout.write(as_yaml(manifest))
    rendered = {each.index for each in renderings if each.manifests}
    reasons = {each.reason for each in renderings if each.index not in rendered}
    if reasons - _UNAVAILABLE_REASONS:
        raise Refused("For at least one job, no context would create the pods.")
    if reasons:
        raise Unreachable("No context that the job may use is ready. See `broker contexts`.")
