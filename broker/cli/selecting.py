"""The arguments that choose jobs: by id, or by owner, team, state, group, context, tag and key."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from broker.cli.completion import complete_ids, complete_states
from broker.cli.options import not_empty, tag_option

if TYPE_CHECKING:
    from broker.client import Client
    from broker.model.records import Job

_Command = Callable[..., None]

id_argument = click.argument("job_id", metavar="ID", shell_complete=complete_ids)
ids_argument = click.argument("job_ids", nargs=-1, metavar="[ID]...", shell_complete=complete_ids)
latest_option = click.option(
    "--latest", is_flag=True, help="Count only each job's latest retry, and not the tries before."
)


@dataclass(frozen=True)
class JobFilter:
    """The values of the options that select jobs. False if none was given."""

    owner: str | None
    states: Sequence[str]
    group: str | None
    context: str | None
    team: str | None
    tags: dict[str, str]
    key: str | None
    latest: bool = False
    """Whether --latest leaves out the jobs that have been retried."""

    def __bool__(self) -> bool:
        return any(
            [self.owner, self.states, self.group, self.context, self.team, self.tags, self.key]
        )

    def with_defaults(self, owner: str, states: Sequence[str]) -> "JobFilter":
        """A team says whose jobs are meant, as an owner does."""
        whose = self.owner or (None if self.team else owner)
        return replace(self, owner=whose, states=self.states or states)

    def jobs(self, client: "Client", *, newest_first: bool = False) -> Iterator["Job"]:
        return client.jobs(
            owner=self.owner,
            state=self.states,
            group=self.group,
            context=self.context,
            team=self.team,
            newest_first=newest_first,
            latest=self.latest,
            tags=self.tags,
            key=self.key,
        )

    def ids(self, client: "Client") -> list[str]:
        return [job.id for job in self.jobs(client)]


def require_ids_or_filter(job_ids: Sequence[str], job_filter: JobFilter) -> None:
    if bool(job_ids) == bool(job_filter):
        both = ", but not both" if job_ids else ""
        raise click.UsageError(
            f"Give ids, or select jobs with --group, --state, --owner, --team or --context{both}."
        )


def filter_options(*, default_owner: str) -> Callable[[_Command], _Command]:
    """Adds the options that select jobs, and passes them as `job_filter`."""

    def named(flag: str, text: str) -> Callable[[_Command], _Command]:
        return click.option(flag, metavar="NAME", callback=not_empty, help=text)

    def decorate(command: _Command) -> _Command:
        @named("--group", "Select the jobs of this group.")
        @click.option(
            "--state",
            metavar="STATE",
            multiple=True,
            shell_complete=complete_states,
            help="Select the jobs in this state: submitted, queued, starting, running, succeeded, "
            "failed, cancelled or rejected. You can repeat this option.",
        )
        @named("--owner", f"Select this owner's jobs. Default: {default_owner}.")
        @named("--team", "Select the jobs of all of this team's members.")
        @named("--context", "Select the jobs that were placed in this context.")
        @named("--key", "Select the jobs that have this key.")
        @tag_option("Select the jobs that have this tag. You can repeat this option.")
        @wraps(command)
        def selecting(
            owner: str | None,
            state: Sequence[str],
            group: str | None,
            context: str | None,
            team: str | None,
            tags: dict[str, str],
            key: str | None,
            latest: bool = False,
            **others: Any,
        ) -> None:
            states = [word.strip().lower() for each in state for word in each.split(",")]
            command(
                job_filter=JobFilter(owner, states, group, context, team, tags, key, latest),
                **others,
            )

        return selecting

    return decorate
