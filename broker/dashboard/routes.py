"""The JSON routes that the dashboard's page calls."""

import json
import re
from contextlib import aclosing, suppress
from typing import Any

import orjson
from aiohttp import web

from broker.dashboard.job_table import JobTable
from broker.dashboard.log_feed import LogFeed
from broker.dashboard.overview import read_map, read_overview
from broker.errors import InvalidInput
from broker.jobfiles import as_yaml
from broker.query.jobs import JobReader
from broker.query.listing import Selector
from broker.store.connection import Connection


class Routes:
    """The handlers of those routes."""

    def __init__(self, connection: Connection, reader: JobReader, logs: LogFeed) -> None:
        self._connection = connection
        self._reader = reader
        self._logs = logs

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/overview", self._overview),
            web.get("/api/nodes", self._nodes),
            web.get("/api/jobs", self._jobs),
            web.get("/api/jobs/{id}", self._job),
            web.get("/api/jobs/{id}/log", self._log, allow_head=False),
        ]

    async def _overview(self, _: web.Request) -> web.Response:
        return await self._answer(await read_overview(self._connection, self._reader))

    async def _nodes(self, _: web.Request) -> web.Response:
        return await self._answer(await read_map(self._connection))

    async def _jobs(self, request: web.Request) -> web.Response:
        asked = {name: value for name, value in request.query.items() if value}
        states = asked["state"].split(",") if "state" in asked else ()
        selector = Selector(asked.get("owner"), states, asked.get("group"), asked.get("context"))
        table = JobTable(self._connection, self._reader, selector)
        page = await table.page(asked.get("text", ""), asked.get("before", ""))
        jobs = [job.model_dump(exclude={"result"}) for job in page.jobs]
        return await self._answer({"jobs": jobs, "older": page.older, "searched": page.searched})

    async def _job(self, request: web.Request) -> web.Response:
        job = await self._reader.details(await self._reader.resolve(request.match_info["id"]))
        # As text, because JavaScript would round a large integer.
        result = None if job.result is None else json.dumps(job.result, ensure_ascii=False)
        plain = job.model_dump(
            exclude={"spec": True, "result": True, "timeline": {"__all__": {"result"}}}
        )
        ranks = job.spec.get("num_nodes", 1)
        return await self._answer(
            plain | {"spec": as_yaml(job.spec), "result": result, "ranks": ranks}
        )

    async def _log(self, request: web.Request) -> web.StreamResponse:
        attempt, rank = _number(request, "attempt") or 1, _number(request, "rank")
        response = web.StreamResponse(
            headers={"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        )
        with suppress(ConnectionResetError):
            await response.prepare(request)
            async with aclosing(
                self._logs.messages(request.match_info["id"], attempt, rank)
            ) as messages:
                async for message in messages:
                    await response.write(orjson.dumps(message) + b"\n")
        return response

    async def _answer(self, content: dict[str, Any]) -> web.Response:
        """Ages are by Redis's clock, as the jobs' times are."""
        seconds, microseconds = await self._connection.one("TIME")
        content |= {"now": seconds + microseconds / 1e6, "prefix": self._connection.keys.prefix}
        response = web.Response(body=orjson.dumps(content), content_type="application/json")
        response.enable_compression()
        return response


def _number(request: web.Request, name: str) -> int | None:
    text = request.query.get(name, "")
    if not re.fullmatch("[0-9]{0,9}", text):
        raise InvalidInput(f"{name}: must be a whole number")
    return int(text) if text else None
