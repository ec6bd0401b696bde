"""`broker fit`."""

from operator import itemgetter

import click

from broker.cli.job_input import JobCommand, JobInput
from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, show_rows
from broker.cli.views import params
from broker.errors import Unreachable

_COLUMNS: Columns = {
    "JOB": itemgetter("name"),
    "PARAMS": params,
    "CONTEXT": itemgetter("context"),
    "FIT": itemgetter("fit"),
    "WHY": itemgetter("message"),
}


@click.command(cls=JobCommand)
@json_option
@redis_url_option
def fit(jobs: JobInput, as_json: bool, redis_url: str | None) -> None:
    """Say whether jobs would start now, later or never, in each context.

    Nothing is launched. Each job is checked by itself, against what is free at this moment. The
    answer is `unknown` if a context's worker is down, or is not allowed to see enough of its
    cluster.

    \b
    Examples:
      broker fit train.yaml
      broker fit --gpus H100:8
      echo 'resources: {accelerators: "H100:8"}' | broker fit --json -
    """
    specs = list(jobs.read())
    fits = connect(redis_url).fit_many(specs)
    # Programs that were written before there were teams see no new key.
    rows = (each.model_dump(exclude=None if each.stops else {"stops"}) for each in fits)
    show_rows(rows, _COLUMNS, as_json)
    if full := next((each for each in fits if each.reason == "RedisFull"), None):
        raise Unreachable(f"{full.message}.")
    if all(each.reason in ("WorkerDown", "UnknownContext") for each in fits):
        raise Unreachable("No worker answered. Start `broker worker`.")
