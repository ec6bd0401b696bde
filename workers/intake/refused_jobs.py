"""Which jobs a refused `launch` carried. Their sender has their ids, and waits to hear of them."""

from contextlib import suppress
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from broker.model.base import Name, Text
from broker.model.commands import MAX_JOBS_PER_COMMAND, Command
from broker.model.identity import keyed_id, unkeyed_id
from broker.model.tags import Tags
from workers.ledger.command_log import about_job
from workers.time_slices import take_turn

# A refusal costs its sender nothing, so what it adds to the stream of events must stay small.
_MAX_BYTES = 2 * 1024 * 1024


class _Labels(BaseModel):
    """All that is read of a job. It may be its other fields that are wrong."""

    name: Name | None = None
    key: Name | None = None
    nonce: Name | None = None
    group: Name | None = None
    params: dict[str, Text] = {}
    tags: Tags = {}
    shared: int | None = None


async def jobs_in(command: Command) -> list[tuple[str, str]]:
    """Each job's id and `about`."""
    try:
        body = orjson.loads(command.body)
    except orjson.JSONDecodeError:
        return []
    shared = {
        index: each for index, each in enumerate(await _read(command, body, "shared")) if each
    }
    jobs, room = [], _MAX_BYTES
    for index, job in enumerate(await _read(command, body, "jobs")):
        if job:
            common = job if job.shared is None else shared.get(job.shared, job)
            if job.key:
                job_id = keyed_id(command.owner, job.key, job.params)
            else:
                job_id = unkeyed_id(command.owner, job.nonce or f"{command.id}-{index}")
            about = about_job(
                command, job.name, job.key, common.group, common.tags if room > 0 else {}
            )
            jobs.append((job_id, about))
            room -= len(about)
    return jobs


async def _read(command: Command, body: Any, field: str) -> list[_Labels | None]:
    entries = body.get(field) if isinstance(body, dict) else None
    found: list[_Labels | None] = []
    for entry in entries[:MAX_JOBS_PER_COMMAND] if isinstance(entries, list) else ():
        await take_turn(command.owner)
        found.append(None)
        with suppress(ValidationError):
            found[-1] = _Labels.model_validate(entry)
    return found
