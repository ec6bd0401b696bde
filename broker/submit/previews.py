"""Asks each context's worker what would become of jobs, for `fit` and `render`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import orjson

from broker.errors import Unreachable
from broker.model.commands import MAX_SPECS_PER_QUERY, Function
from broker.model.identity import digest
from broker.model.job import MAX_NODES, JobSpec, shape_fields
from broker.model.options import contexts_of
from broker.model.reasons import Reason
from broker.model.records import Fit, Rendering
from broker.query.obstacles import unavailable, while_drained
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts
from broker.submit.outbox import Outbox
from broker.types import Json

_MAX_PAGE_BYTES = 1024 * 1024
_NO_ANSWER = {
    "fit": "unknown",
    "reason": Reason.WORKER_DOWN,
    "message": "its worker did not answer",
}


class Previewer:
    """Sends `fit` and `render` commands, and gathers the answers of all contexts."""

    def __init__(self, connection: Connection, outbox: Outbox, timeout: float) -> None:
        self._connection = connection
        self._outbox = outbox
        self._timeout = timeout

    async def fit(self, specs: Sequence[JobSpec]) -> list[Fit]:
        contexts = await read_contexts(self._connection)
        answers = await self._ask_all("fit", specs, shape_fields, contexts)
        for each in answers:
            if (context := contexts.get(each["context"])) and context.ready:
                each.update(while_drained(context, each) or {})
        with_room = {each["index"] for each in answers if each["fit"] == "now"}
        for each in answers:
            if each.get("stops") and each["index"] in with_room:
                each.update(
                    stops=[], message="it would stop nobody, since another context has room"
                )
        return [Fit(**each) for each in answers]

    async def render(self, specs: Sequence[JobSpec]) -> list[Rendering]:
        contexts = await read_contexts(self._connection)
        answers = await self._ask_all("render", specs, JobSpec.as_dict, contexts)
        return [Rendering(**each) for each in answers if each["usable"]]

    async def _ask_all(
        self,
        function: Function,
        specs: Sequence[JobSpec],
        question_of: Callable[[JobSpec], Json],
        contexts: Mapping[str, ContextRecord],
    ) -> list[Json]:
        """One answer for each job and context. Equal questions are asked once."""
        if not contexts:
            raise Unreachable("No context is registered. Start `broker worker` first.")
        questions: dict[str, Json] = {}
        ids = []
        for spec in specs:
            ids.append(digest(question := question_of(spec)))
            questions.setdefault(ids[-1], question)
        ready = [name for name, each in contexts.items() if each.ready]
        asked = [self._ask(function, name, list(questions.values())) for name in ready]
        answers = {
            name: dict(zip(questions, replies, strict=True))
            for name, replies in zip(ready, await asyncio.gather(*asked), strict=True)
        }
        rows = []
        for index, (spec, question_id) in enumerate(zip(specs, ids, strict=True)):
            usable = contexts_of(spec.resources) or list(contexts)
            replies = {
                name: answers[name][question_id]
                if name in answers
                else dict(unavailable(name, contexts))
                for name in (*contexts, *usable)
            }
            about = {"index": index, "name": spec.name, "params": spec.params}
            rows += [
                about | answer | {"context": name, "usable": name in usable}
                for name, answer in replies.items()
            ]
        return rows

    async def _ask(self, function: Function, context: str, questions: list[Json]) -> list[Json]:
        answers: list[Json] = []
        while len(answers) < len(questions):
            rest = questions[len(answers) : len(answers) + MAX_SPECS_PER_QUERY]
            body = {"specs": _first_page(function, rest)}
            reply_id = await self._outbox.send(function, body, context, urgent=False)
            reply = await self._outbox.reply(reply_id, self._timeout)
            if reply is None:
                break
            # A job for which the reply had no room comes first in the next command.
            first, *others = reply["answers"]
            answers += [
                first,
                *takewhile(lambda a: a.get("reason") != Reason.REPLY_TOO_LARGE, others),
            ]
        return answers + [_NO_ANSWER] * (len(questions) - len(answers))


def _first_page(function: Function, questions: list[Json]) -> list[Json]:
    """As many as fit in one command that a worker can answer soon."""
    size = pods = 0
    for count, question in enumerate(questions):
        size += len(orjson.dumps(question))
        pods += question.get("num_nodes", 1) if function == "render" else 0
        if count and (size > _MAX_PAGE_BYTES or pods > MAX_NODES):
            return questions[:count]
    return questions
