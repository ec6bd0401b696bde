"""Asking each context's worker whether jobs fit."""

import asyncio
from collections.abc import Sequence
from typing import Any

from broker.errors import Unreachable
from broker.model.commands import MOST_SPECS_PER_QUERY
from broker.model.identity import digest
from broker.model.job import JobSpec
from broker.model.problems import suggestion
from broker.model.records import Fit
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts
from broker.store.outbox import Outbox

_Answer = dict[str, Any]


async def ask_fit(
    connection: Connection, outbox: Outbox, specs: Sequence[JobSpec], timeout: float
) -> list[Fit]:
    contexts = await read_contexts(connection)
    if not contexts:
        raise Unreachable("No context is registered. Start `broker worker` first.")
    shapes: dict[str, dict[str, Any]] = {}
    shape_ids = []
    for spec in specs:
        shape = spec.shape()
        shape_ids.append(digest(shape))
        shapes.setdefault(shape_ids[-1], shape)
    asked = [_ask(outbox, context, list(shapes.values()), timeout) for context in contexts.values()]
    answers = {
        name: dict(zip(shapes, said, strict=True))
        for name, said in zip(contexts, await asyncio.gather(*asked), strict=True)
    }
    fits = []
    for spec, shape_id in zip(specs, shape_ids, strict=True):
        said = {name: by_shape[shape_id] for name, by_shape in answers.items()}
        for name in spec.resources.contexts() or ():
            message = f"no worker has registered this context{suggestion(name, contexts)}"
            said.setdefault(name, _unknown("UnknownContext", message))
        fits += [
            Fit(name=spec.name, params=spec.params, context=name, **answer)
            for name, answer in said.items()
        ]
    return fits


async def _ask(
    outbox: Outbox, context: ContextRecord, shapes: list[dict[str, Any]], timeout: float
) -> list[_Answer]:
    answers: list[_Answer] = []
    silence = _unknown("ContextNotReady" if context.lease else "WorkerDown", context.message)
    while context.ready and len(answers) < len(shapes):
        body = {"specs": shapes[len(answers) : len(answers) + MOST_SPECS_PER_QUERY]}
        command_id = await outbox.send("fit", body, context.name, urgent=False)
        reply = await outbox.reply(command_id, timeout)
        if reply is None:
            silence = _unknown("WorkerDown", "its worker did not answer")
            break
        answers += reply["answers"]
    return answers + [silence] * (len(shapes) - len(answers))


def _unknown(reason: str, message: str) -> _Answer:
    return {"fit": "unknown", "reason": reason, "message": message}
