"""`fit`: whether jobs would start in this context, with nothing launched."""

from collections.abc import Callable

from broker.model.commands import Command, FitQuery
from workers.intake import Reply, body_of
from workers.ledger.contexts import ContextLedger
from workers.placement.secrets import secrets_for
from workers.placement.strategy import Answer, Ground
from workers.pods.order import Site
from workers.waiting.lines import shape_of


class Fitter:
    """`problem` says why the picture is not current, if it is not."""

    def __init__(
        self,
        site: Site,
        ledger: ContextLedger,
        ground: Callable[[], Ground],
        problem: Callable[[], str],
    ) -> None:
        self._site = site
        self._ledger = ledger
        self._ground = ground
        self._problem = problem

    async def fit(self, command: Command) -> Reply:
        specs = body_of(command, FitQuery).specs
        _, missing = secrets_for(await self._ledger.holdings(command.owner), self._site.context)
        if problem := self._problem():
            answers = [Answer("unknown", "ContextNotReady", problem)] * len(specs)
        else:
            ground = self._ground()
            shapes = [shape_of(self._site, command.owner, spec) for spec in specs]
            answers = [shape.answer(ground, missing) for shape in shapes]
        return {"answers": [answer._asdict() for answer in answers]}
