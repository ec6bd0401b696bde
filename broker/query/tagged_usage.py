"""GPU time of the jobs that have some tags, from their attempts. No meter counts by tag."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from broker.model.records import Usage
from broker.query.jobs import JobReader
from broker.query.listing import Listing, Selector
from broker.query.usage import checked_range
from broker.store.connection import Connection


async def read_tagged_usage(
    connection: Connection,
    reader: JobReader,
    since: float | datetime | None,
    until: float | datetime | None,
    owner: str | None,
    tags: Mapping[str, str],
) -> list[Usage]:
    first, last = checked_range(since, until)
    seconds, microseconds = await connection.one("TIME")
    last = earliest = min(last, seconds + microseconds / 1e6)
    used: defaultdict[tuple[str, str], float] = defaultdict(float)
    async for page in Listing(connection, reader, Selector(owner, tags=tags)).oldest_first():
        for job in await reader.stored([each.id for each in page if each.attempt]):
            for attempt in job.attempts:
                # Unpinned pods hold nothing while they wait for a node.
                began = attempt.placed_at if attempt.nodes else attempt.started_at
                start, end = max(began or last, first), min(attempt.ended_at or last, last)
                if attempt.accelerators and start < end:
                    model = attempt.accelerators.rpartition(":")[0]
                    used[job.owner, model] += attempt.gpus * (end - start)
                    earliest = min(earliest, start)
    covered = {"since": earliest if since is None else first, "until": last}
    return [
        Usage(owner=name, model=model, gpu_hours=total / 3600, **covered)
        for (name, model), total in sorted(used.items())
    ]
