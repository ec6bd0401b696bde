"""Formats jobs and events for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING

from broker.cli.logs import as_text
from broker.cli.output import Columns, Row, say, show, show_rows, show_table

if TYPE_CHECKING:
    from broker.query.holders import Holder

TABLE_ROWS = 100
SHORT_ID = 8
_MAX_CELL_LENGTH = 160
_MAX_DOMAINS = 4
_UNITS = ((10**9, "GB"), (10**6, "MB"), (10**3, "KB"), (1, "B"))
_PLACE = "This job is number {:,} among its owner's waiting jobs that have the same requirements."


def format_time(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def format_size(size: int | None) -> str | None:
    if size is None:
        return None
    unit, name = next(each for each in _UNITS if size >= each[0] or each[0] == 1)
    return f"{size / unit:.3g} {name}" if size < 999.5 * unit else f"{size / unit:,.0f} {name}"


def holders_text(holders: Sequence["Holder"], most: int = 3) -> str:
    named = [f"{each.owner} {each.gpus}" for each in holders[:most]]
    others = sum(each.gpus for each in holders[most:])
    return ", ".join([*named, *([f"others {others}"] if others else [])])


def domains_text(domains: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(
        f"{level} {'+'.join(names) if len(names) <= _MAX_DOMAINS else f'x{len(names)}'}"
        for level, names in domains.items()
    )


def why(row: Row) -> str:
    return ": ".join(filter(None, [row.get("reason"), row.get("message")]))


def params(row: Row) -> str:
    return " ".join(f"{name}={value}" for name, value in row["params"].items())


def _brief(text: str) -> str:
    return text if len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "..."


def _state(job: Row) -> str:
    return str(job["state"]) + (" (stale)" if job["stale"] else "")


JOB_COLUMNS: Columns = {
    "ID": itemgetter("id"),
    "NAME": itemgetter("name"),
    "OWNER": itemgetter("owner"),
    "GROUP": itemgetter("group"),
    "STATE": _state,
    "CONTEXT": itemgetter("context"),
    "EXIT": itemgetter("exit_code"),
    "PARAMS": lambda job: _brief(params(job)),
    "NOTE": lambda job: _brief(why(job)),
}
_ATTEMPT_COLUMNS: Columns = {
    "#": itemgetter("attempt"),
    "CONTEXT": itemgetter("context"),
    "NODES": lambda attempt: ",".join(attempt["nodes"]),
    "DOMAINS": lambda attempt: domains_text(attempt["domains"]),
    "GPUS": itemgetter("accelerators"),
    "NETWORK": itemgetter("network"),
    "STARTED": lambda attempt: format_time(attempt["started_at"]),
    "ENDED": lambda attempt: format_time(attempt["ended_at"]),
    "OUTCOME": itemgetter("outcome"),
    "EXIT": itemgetter("exit_code"),
    "PEAK MEMORY": lambda attempt: format_size(attempt["peak_memory"]),
    "NOTE": why,
}
_OBSTACLE_COLUMNS: Columns = {
    "CONTEXT": itemgetter("context"),
    "FIT": itemgetter("fit"),
    "WHY": itemgetter("message"),
}
_ENDPOINT_COLUMNS: Columns = {
    "PORT": itemgetter("port"),
    "ADDRESS": lambda endpoint: endpoint["address"] or "none yet",
}
_HOLDER_COLUMNS: Columns = {
    "OWNER": itemgetter("owner"),
    "GPUS": itemgetter("gpus"),
    "JOBS": lambda holder: (
        " ".join(id[:SHORT_ID] for id in holder["job_ids"][:6])
        + (" ..." if len(holder["job_ids"]) > 6 else "")
    ),
}
_OUTPUT_COLUMNS: Columns = {
    "PATH": itemgetter("name"),
    "SIZE": lambda output: format_size(output["size"]),
    "RANK": lambda output: output["rank"] or None,
}
_TIMELINE_COLUMNS: Columns = {
    "TIME": lambda event: format_time(event["time"]),
    "EVENT": itemgetter("type"),
    "CONTEXT": lambda event: event.get("context"),
    "NOTE": why,
}


def show_jobs(jobs: Iterable[Row], as_json: bool) -> None:
    """Always reads `jobs` to the end."""
    rest = iter(jobs)
    if as_json:
        show_rows(map(_without_unused, rest), JOB_COLUMNS, as_json)
        return
    first = list(islice(rest, TABLE_ROWS))
    more = sum(1 for _ in rest)
    show_table(first, JOB_COLUMNS)
    if more:
        say(f"{more:,} more jobs are not shown. Use --json to print all of them.")


def _without_unused(job: Row) -> Row:
    """Scripts may rely on the keys, so a job has these two only if it uses them."""
    return {name: each for name, each in job.items() if each or name not in ("tags", "actor")}


def event_line(event: Row) -> str:
    about = [event.get(key) for key in ("id", "type", "job_id", "name", "context")]
    return "  ".join(filter(None, [format_time(event["time"]), *about, why(event)]))


def show_details(job: Row, holders: list[Row]) -> None:
    from broker.jobfiles import as_yaml

    facts = {
        "Job": job["id"],
        "Name": job["name"],
        "Owner": job["owner"],
        "Sent by": job["actor"],
        "State": _state(job),
        "Reason": job["reason"],
        "Message": job["message"],
        "In line": job["place"] and _PLACE.format(job["place"]),
        "Context": job["context"],
        "Exit code": job["exit_code"],
        "Result": None if job["result"] is None else json.dumps(job["result"], ensure_ascii=False),
    }
    for label, fact in facts.items():
        for index, line in enumerate(str(fact).splitlines() if fact is not None else ()):
            show(f"{'' if index else label + ':':<11}{line}")
    if job["state"] == "submitted" and not job["reason"]:
        _heading("Why it waits")
        show("  No worker has taken the job yet. `broker contexts` shows whether a worker is up.")
    _section("Why it waits", job["obstacles"], _OBSTACLE_COLUMNS)
    _section("Who holds the GPUs", holders, _HOLDER_COLUMNS)
    _section("Outputs", job["outputs"], _OUTPUT_COLUMNS)
    _section("Ports", job["endpoints"], _ENDPOINT_COLUMNS)
    if job["last_lines"]:
        _heading("Last lines of its log")
        for line in job["last_lines"]:
            show(f"  {as_text(line).expandtabs()}")
    _heading("Spec")
    for line in as_yaml(job["spec"]).splitlines():
        show(f"  {line}")
    _section("Attempts", job["attempts"], _ATTEMPT_COLUMNS)
    _section("Timeline", job["timeline"], _TIMELINE_COLUMNS)


def _heading(title: str) -> None:
    show()
    show(f"{title}:")


def _section(title: str, rows: list[Row], columns: Columns) -> None:
    if rows:
        _heading(title)
        show_table(rows, columns, indent="  ")
