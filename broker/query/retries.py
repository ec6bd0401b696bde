"""Finds jobs' retries. A retry's id follows from its original, so no index is needed."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from broker.model.identity import retry_id
from broker.model.records import Job
from broker.query.jobs import JobReader

_PAGE = 500


async def retries_of(reader: JobReader, jobs: Sequence[Job], asker: str) -> dict[str, Job]:
    """By the original's id, the retry that the `asker` made, or else the job's own owner."""
    originals = [
        (retry_id(owner, job.id, job.params), job.id)
        for job in jobs
        if job.ended
        for owner in dict.fromkeys([job.owner, asker])
    ]
    retries: dict[str, Job] = {}
    for start in range(0, len(originals), _PAGE):
        page = dict(originals[start : start + _PAGE])
        found = await reader.read(list(page))
        retries |= {original: found[each] for each, original in page.items() if each in found}
    return retries


async def latest_retries(reader: JobReader, jobs: Sequence[Job], asker: str) -> list[Job]:
    retries: dict[str, Job] = {}
    newest = jobs
    while found := await retries_of(reader, newest, asker):
        retries |= found
        newest = list(found.values())

    def latest(job: Job) -> Job:
        while job.id in retries:
            job = retries[job.id]
        return job

    return list(map(latest, jobs))


async def without_retried(
    reader: JobReader, pages: AsyncGenerator[list[Job], None], asker: str
) -> AsyncGenerator[list[Job], None]:
    async with aclosing(pages):
        async for page in pages:
            retried = await retries_of(reader, page, asker)
            yield [job for job in page if job.id not in retried]
