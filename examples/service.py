"""A web service that starts training runs and records how each ends: `uvicorn service:app`.

It needs `pip install fastapi uvicorn`. Runs that end while it is down are recorded when it is back.
"""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from broker import (
    AsyncClient,
    BrokerError,
    CursorExpired,
    InvalidInput,
    Job,
    JobSpec,
    NotFound,
    Unreachable,
)

GROUP = "training-service"
ENDED = ("succeeded", "failed", "cancelled", "rejected")
ENDINGS = [f"job.{state}" for state in ENDED]
STATUS_CODES = {InvalidInput: 422, NotFound: 404, Unreachable: 503}


class Run(BaseModel):
    request_id: str = Field(pattern=r"^[\w-]{1,100}$")
    learning_rate: float = Field(gt=0, lt=1)


async def record_endings(client: AsyncClient, database: sqlite3.Connection) -> None:
    def record(job_id: str | None, state: str | None) -> None:
        # An event can come twice, so recording it twice must do no harm.
        database.execute("REPLACE INTO endings VALUES (?, ?)", (job_id, state))

    missed = False
    while True:
        try:
            if missed:
                # The gap is skipped first, so that no later one can hide behind the listing.
                await anext(client.consume(GROUP, skip_expired=True), None)
                async for job in client.jobs(group=GROUP, state=ENDED):
                    record(job.id, job.state)
                missed = False
            async for event in client.consume(GROUP, follow=True, job_group=GROUP, types=ENDINGS):
                record(event.job_id, event.state)
                await client.ack(GROUP, event)
        except CursorExpired:
            missed = True
        except BrokerError as error:
            logging.warning("Cannot read events: %s", error)
            await asyncio.sleep(1)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    with closing(sqlite3.connect("endings.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS endings (job_id PRIMARY KEY, state)")
        async with AsyncClient() as client, asyncio.TaskGroup() as tasks:
            recorder = tasks.create_task(record_endings(client, database))
            yield {"client": client, "database": database}
            recorder.cancel()


app = FastAPI(lifespan=lifespan)


@app.exception_handler(BrokerError)
async def explain(request: Request, error: BrokerError) -> JSONResponse:
    codes = (code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, next(codes, 409))


@app.post("/runs", status_code=202)
async def start(run: Run, request: Request) -> Job:
    spec = JobSpec(
        key=f"{GROUP}:{run.request_id}",  # a request that is sent again starts no second run
        group=GROUP,
        tags={"request": run.request_id},
        resources={"accelerators": "L4:1"},
        envs={"LR": run.learning_rate},
        run="""echo "{\\"lr\\": $LR}" > "$BROKER_RESULT" """,
    )
    return await request.state.client.submit(spec)


@app.get("/runs/{job_id}")
async def read(job_id: str, request: Request) -> Job:
    return await request.state.client.status(job_id)


@app.get("/endings")
async def endings(request: Request) -> dict[str, str]:
    return dict(request.state.database.execute("SELECT job_id, state FROM endings"))
