"""`broker render`."""

import sys

import click

from broker.cli.job_input import JobCommand, JobInput
from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import json_line, say, show
from broker.errors import Refused, Unreachable


@click.command(cls=JobCommand)
@json_option
@redis_url_option
def render(jobs: JobInput, as_json: bool, redis_url: str | None) -> None:
    """Print the manifests that each context's worker would create for jobs.

    Nothing is launched. The pods lack a real job id, and the pin to a node.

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
    if all(each.reason in ("WorkerDown", "UnknownContext") for each in renderings):
        raise Unreachable("No worker answered. Start `broker worker`.")
    rendered = {(each.name, *each.params.items()) for each in renderings if each.manifests}
    if any((each.name, *each.params.items()) not in rendered for each in renderings):
        raise Refused("No context would create the pods of every job.")
