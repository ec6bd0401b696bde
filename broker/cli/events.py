"""`broker events`."""

import sys

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import json_line, show
from broker.cli.views import event_line


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on printing new events until Ctrl-C.")
@click.option("--after", metavar="EVENT_ID", help="Resume after this event.")
@click.option("--job", metavar="ID", help="Only this job's events.")
@json_option
@redis_url_option
def events(
    follow: bool, after: str | None, job: str | None, as_json: bool, redis_url: str | None
) -> None:
    """Print the events that are retained, oldest first.

    \b
    Examples:
      broker events --job 3f9c
      broker events --follow --json --after 1767225600000-0
    """
    for event in connect(redis_url).events(after, follow=follow, job=job):
        if as_json:
            sys.stdout.write(json_line(event.as_dict()))
        else:
            show(event_line(event.as_dict()))
        if follow:
            sys.stdout.flush()
