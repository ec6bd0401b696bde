"""Works out why a job waits, from the verdict that each context has recorded for its line."""

from collections.abc import Iterable, Mapping, Sequence

import orjson

from broker.model.problems import suggestion
from broker.model.reasons import Reason
from broker.model.records import Obstacle
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord
from broker.store.job_record import JobRecord
from broker.store.keys import ORDER_DIGITS

_FITS_BEST_FIRST = ("now", "later", "unknown", "never")


def obstacles_of(
    usable: Sequence[str] | None, verdicts: Mapping[str, str], contexts: Mapping[str, ContextRecord]
) -> list[Obstacle]:
    """One for each context that the job may use; `usable` is None if it may use any."""
    found = [_obstacle(name, verdicts.get(name), contexts) for name in usable or contexts]
    return sorted(found, key=lambda each: _FITS_BEST_FIRST.index(each.fit))


async def place_in_line(connection: Connection, job: JobRecord) -> int | None:
    """1 is next. None if the job is not in its line."""
    sort_key = f"{job.order:0{ORDER_DIGITS}}{job.id}"
    ahead = await connection.one("ZRANK", connection.keys.line(job.line), sort_key)
    return None if ahead is None else int(ahead) + 1


def summary(obstacles: Sequence[Obstacle]) -> dict[str, str]:
    if not obstacles:
        return {"reason": Reason.WORKER_DOWN, "message": "no worker has registered a context"}
    message = "; ".join(f"{each.context}: {each.message}" for each in obstacles)
    return {"reason": obstacles[0].reason, "message": message}


def while_held(job: JobRecord) -> dict[str, str]:
    """The reason and message of a queued job that is in no line."""
    if job.held_by:
        message = f"{job.held_by} put it on hold. `broker release` lets it go on"
        return {"reason": Reason.HELD, "message": message}
    if job.held == "cap":
        message = "its group is at its max_parallel, which `broker limit` can change"
        return {"reason": Reason.MAX_PARALLEL_REACHED, "message": message}
    if job.held in ("after", "when"):
        names, verb = ", ".join(job.after[:5]), "job has" if job.awaits == 1 else "jobs have"
        goal = "succeed" if job.held == "after" else "end"
        message = f"after {names}: {job.awaits} {verb} yet to {goal}"
        return {"reason": Reason.DEPENDENCY_PENDING, "message": message}
    if job.held == "backoff":
        last = job.attempts[-1]
        message = f"pausing before the next attempt. The last: {last.message or last.reason}"
        return {"reason": Reason.BACKOFF, "message": message}
    return {"message": f"it is held ({job.held}). A newer client can say why"}


def while_full(contexts: Iterable[ContextRecord]) -> dict[str, str]:
    """The reason and message of a job that waits because Redis is full, or else nothing."""
    full = next((each for each in contexts if each.redis_full), None)
    return {"reason": Reason.REDIS_FULL, "message": full.message} if full else {}


def unavailable(name: str, contexts: Mapping[str, ContextRecord]) -> Obstacle:
    """The obstacle for a context that is not ready, or is not known at all."""
    if context := contexts.get(name):
        reason = Reason.WORKER_DOWN if context.lease is None else Reason.CONTEXT_NOT_READY
        reason = Reason.REDIS_FULL if context.redis_full else reason
        return Obstacle(context=name, fit="unknown", reason=reason, message=context.message)
    message = f"no worker has registered this context{suggestion(name, contexts)}"
    return Obstacle(context=name, fit="unknown", reason=Reason.UNKNOWN_CONTEXT, message=message)


def while_drained(context: ContextRecord, recorded: Mapping[str, object]) -> Obstacle | None:
    """The obstacle for a drained context. A worker's verdict looks at the nodes alone."""
    if not context.drained or recorded.get("fit") == "never":
        return None
    message = "it has been drained"
    return Obstacle(context=context.name, fit="later", reason=Reason.DRAINED, message=message)


def _obstacle(name: str, verdict: str | None, contexts: Mapping[str, ContextRecord]) -> Obstacle:
    context = contexts.get(name)
    if context is None or not context.ready:
        return unavailable(name, contexts)
    recorded = orjson.loads(verdict or "{}")
    if drained := while_drained(context, recorded):
        return drained
    if recorded.get("lease") != context.lease:
        return Obstacle(
            context=name, fit="unknown", reason=Reason.IN_LINE, message="waiting its turn"
        )
    return Obstacle.model_validate(recorded | {"context": name})
