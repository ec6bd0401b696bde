"""The JSON routes that the dashboard's page calls."""

import re
import shlex
from contextlib import aclosing, suppress
from typing import Any

import orjson
from aiohttp import web

from broker.dashboard.group_cache import GroupCache
from broker.dashboard.group_page import ROWS, plot_of, rows_of, summary_of
from broker.dashboard.job_page import read_job, read_rows
from broker.dashboard.job_table import JobTable
from broker.dashboard.log_feed import LogFeed
from broker.dashboard.overview import read_chart, read_map, read_overview
from broker.errors import InvalidInput
from broker.query.comparing import Sort, as_cell
from broker.query.jobs import JobReader
from broker.query.listing import Selector
from broker.query.teams import read_teams
from broker.store.connection import Connection


class Routes:
    """The handlers of those routes."""

    def __init__(self, connection: Connection, reader: JobReader, logs: LogFeed) -> None:
        self._connection = connection
        self._reader = reader
        self._logs = logs
        self._groups = GroupCache(connection, reader)

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/overview", self._overview),
            web.get("/api/nodes", self._nodes),
            web.get("/api/teams", self._teams),
            web.get("/api/usage", self._usage),
            web.get("/api/group", self._group),
            web.get("/api/jobs", self._jobs),
            web.get("/api/jobs/{id}", self._job),
            web.get("/api/jobs/{id}/log", self._log, allow_head=False),
        ]

    async def _overview(self, _: web.Request) -> web.Response:
        return await self._answer(await read_overview(self._connection, self._reader))

    async def _nodes(self, _: web.Request) -> web.Response:
        return await self._answer(await read_map(self._connection, self._reader))

    async def _teams(self, _: web.Request) -> web.Response:
        teams = await read_teams(self._connection)
        return await self._answer({"teams": [each.model_dump() for each in teams]})

    async def _usage(self, request: web.Request) -> web.Response:
        return await self._answer(await read_chart(self._connection, request.query.get("over", "")))

    async def _group(self, request: web.Request) -> web.Response:
        asked = {name: value for name, value in request.query.items() if value}
        name, start = asked.get("name", ""), (_number(request, "page") or 0) * ROWS
        sort = Sort.parse(asked["sort"]) if "sort" in asked else None
        async with self._groups.read(name) as group:
            summary, rows = summary_of(group), rows_of(group, sort, _states(request))
            x = asked.get("x") or next(iter(summary["params"]), None)
            y = asked.get("y") or next(iter(summary["numeric"]), None)
            answer = summary | {
                "size": group.size,
                "read": len(group.rows),
                "loading": not group.complete,
                "matching": len(rows),
                "page_size": ROWS,
                "plot": x and y and plot_of(group, x, y),
                "fetch": f"broker cp --group {shlex.quote(name)} . outputs",
            }
        page = {row.id: row for row in rows[start : start + ROWS]}
        stored = await self._reader.stored(list(page))
        jobs = await self._reader.present(stored)
        shown = await read_rows(self._connection, self._reader, jobs, stored)
        outputs = await self._reader.outputs([job.id for job in jobs])
        for job, kept in zip(shown, outputs, strict=True):
            job["cells"] = {field: as_cell(each) for field, each in page[job["id"]].values.items()}
            job["outputs"] = [each.model_dump() for each in kept]
        return await self._answer(answer | {"jobs": shown})

    async def _jobs(self, request: web.Request) -> web.Response:
        asked = {name: value for name, value in request.query.items() if value}
        group, context = asked.get("group"), asked.get("context")
        selector = Selector(asked.get("owner"), _states(request), group, context)
        table = JobTable(self._connection, self._reader, selector)
        page = await table.page(asked.get("text", ""), asked.get("before", ""))
        stored = await self._reader.stored([job.id for job in page.jobs])
        jobs = await read_rows(self._connection, self._reader, page.jobs, stored)
        return await self._answer({"jobs": jobs, "older": page.older, "searched": page.searched})

    async def _job(self, request: web.Request) -> web.Response:
        job = await self._reader.details(await self._reader.resolve(request.match_info["id"]))
        return await self._answer(await read_job(self._connection, self._reader, job))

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


def _states(request: web.Request) -> list[str]:
    return list(filter(None, request.query.get("state", "").split(",")))


def _number(request: web.Request, name: str) -> int | None:
    text = request.query.get(name, "")
    if not re.fullmatch("[0-9]{0,9}", text):
        raise InvalidInput(f"{name}: must be a whole number")
    return int(text) if text else None
