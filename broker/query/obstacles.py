"""Why a job waits. Workers give one verdict for a whole line of like jobs, and readers apply it."""

from collections.abc import Iterable, Mapping, Sequence

import orjson

from broker.model.problems import suggestion
from broker.model.records import Obstacle
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord

_MOST_HOPEFUL_FIRST = ("now", "later", "unknown", "never")
_ORDER_DIGITS = 12  # as in the reply_id of lib/jobs.lua


def obstacles_of(
    usable: Sequence[str] | None, verdicts: Mapping[str, str], contexts: Mapping[str, ContextRecord]
) -> list[Obstacle]:
    """One for each context that the job may use; `usable` is None if it may use any."""
    found = [_obstacle(name, verdicts.get(name), contexts) for name in usable or contexts]
    return sorted(found, key=lambda each: _MOST_HOPEFUL_FIRST.index(each.fit))


async def place_in_line(connection: Connection, job_id: str, line: str, order: int) -> int | None:
    """1 is next. None if the job is not in its line."""
    reply_id = f"{order:0{_ORDER_DIGITS}}{job_id}"
    ahead = await connection.one("ZRANK", connection.keys.line(line), reply_id)
    return None if ahead is None else int(ahead) + 1


def summary(obstacles: Sequence[Obstacle]) -> dict[str, str]:
    if not obstacles:
        return {"reason": "WorkerDown", "message": "no worker has registered a context"}
    message = "; ".join(f"{each.context}: {each.message}" for each in obstacles)
    return {"reason": obstacles[0].reason, "message": message}


def while_full(contexts: Iterable[ContextRecord]) -> dict[str, str]:
    """The reason and message of a job that nothing moves on because Redis is full, if it is."""
    full = next((each for each in contexts if each.redis_full), None)
    return {"reason": "RedisFull", "message": full.message} if full else {}


def unavailable(name: str, contexts: Mapping[str, ContextRecord]) -> Obstacle:
    """For a context that is not ready, or not known at all."""
    if context := contexts.get(name):
        reason = "WorkerDown" if context.lease is None else "ContextNotReady"
        reason = "RedisFull" if context.redis_full else reason
        return Obstacle(context=name, fit="unknown", reason=reason, message=context.message)
    message = f"no worker has registered this context{suggestion(name, contexts)}"
    return Obstacle(context=name, fit="unknown", reason="UnknownContext", message=message)


def while_drained(context: ContextRecord, said: Mapping[str, object]) -> Obstacle | None:
    """What stands in place of a worker's verdict, which looks at the nodes alone."""
    if not context.drained or said.get("fit") == "never":
        return None
    message = "it has been drained"
    return Obstacle(context=context.name, fit="later", reason="Drained", message=message)


def _obstacle(name: str, verdict: str | None, contexts: Mapping[str, ContextRecord]) -> Obstacle:
    context = contexts.get(name)
    if context is None or not context.ready:
        return unavailable(name, contexts)
    said = orjson.loads(verdict or "{}")
    if drained := while_drained(context, said):
        return drained
    if said.get("lease") != context.lease:
        return Obstacle(context=name, fit="unknown", reason="InLine", message="waiting its turn")
    return Obstacle.model_validate(said | {"context": name})
