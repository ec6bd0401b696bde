"""`broker events`."""

import sys

import click

from broker.cli.completion import complete_ids
from broker.cli.options import (
    connect,
    json_option,
    not_empty,
    redis_url_option,
    seconds_in,
    tag_option,
)
from broker.cli.output import Row, json_line, show
from broker.cli.views import event_line


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing new events until Ctrl-C.")
@click.option("--after", metavar="EVENT_ID", help="Print only the events after this one.")
@click.option(
    "--job", metavar="ID", shell_complete=complete_ids, help="Print only this job's events."
)
@click.option(
    "--owner", metavar="PATTERN", callback=not_empty, help="Print only these owners' events."
)
@click.option(
    "--group",
    "job_group",
    metavar="NAME",
    callback=not_empty,
    help="Print only this group's events.",
)
@click.option(
    "--type",
    "types",
    metavar="PATTERN",
    multiple=True,
    help="Print only events of this type, such as job.failed. You can repeat this option.",
)
@tag_option("Print only the events of jobs that have this tag. You can repeat this option.")
@click.option(
    "--consumer-group",
    "group",
    metavar="NAME",
    callback=not_empty,
    help="Print the events that this group has not acknowledged, and acknowledge each one.",
)
@click.option(
    "--consumer",
    metavar="NAME",
    callback=not_empty,
    help="This reader's name in the consumer group.",
)
@click.option("--no-ack", is_flag=True, help="Do not acknowledge. Use --ack to do that later.")
@click.option(
    "--ack",
    metavar="EVENT_ID",
    multiple=True,
    help="Acknowledge this event, and print nothing. You can repeat this option.",
)
@click.option(
    "--skip-expired",
    is_flag=True,
    help="Continue even though events were removed before the group read them.",
)
@click.option("--from-now", is_flag=True, help="Start a new consumer group after the latest event.")
@click.option(
    "--claim-after",
    metavar="TIME",
    default="5m",
    callback=seconds_in,
    help="Take over the events that another reader has left for this long. Default: 5m.",
)
@json_option
@redis_url_option
def events(
    follow: bool,
    after: str | None,
    job: str | None,
    owner: str | None,
    job_group: str | None,
    types: tuple[str, ...],
    tags: dict[str, str],
    group: str | None,
    consumer: str | None,
    no_ack: bool,
    ack: tuple[str, ...],
    skip_expired: bool,
    from_now: bool,
    claim_after: float,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Print the events that Redis still holds, oldest first.

    \b
    Examples:
      broker events --job 3f9c
      broker events --follow --json --after 1767225600000-0
      broker events --follow --json --consumer-group billing
    """
    if not group and (consumer or no_ack or ack or skip_expired):
        raise click.UsageError(
            "--consumer, --ack, --no-ack and --skip-expired need --consumer-group."
        )
    if from_now and not group:
        raise click.UsageError("--from-now needs --consumer-group.")
    if group and (after or job):
        raise click.UsageError(
            "A consumer group keeps its own position, so it takes no --after or --job."
        )
    if ack and (follow or no_ack or skip_expired):
        raise click.UsageError(
            "--ack reads no events, so it takes no --follow, --no-ack or --skip-expired."
        )
    client = connect(redis_url)
    if not group:
        for event in client.events(
            after, follow=follow, job=job, owner=owner, group=job_group, types=types, tags=tags
        ):
            _print(event.as_dict(), as_json, flush=follow)
    elif ack:
        client.ack(group, *ack)
    else:
        for event in client.consume(
            group,
            consumer=consumer,
            follow=follow,
            skip_expired=skip_expired,
            from_now=from_now,
            claim_after=claim_after,
            owner=owner,
            job_group=job_group,
            types=types,
            tags=tags,
        ):
            _print(event.as_dict(), as_json, flush=True)
            if not no_ack:
                client.ack(group, event)


def _print(event: Row, as_json: bool, *, flush: bool) -> None:
    if as_json:
        sys.stdout.write(json_line(event))
    else:
        show(event_line(event))
    if flush:
        sys.stdout.flush()
