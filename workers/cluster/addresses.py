"""The addresses that controllers give to jobs' Services and Ingresses. One watch serves all."""

import asyncio
from typing import NoReturn

from broker.model.records import Endpoint
from broker.types import Json
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.watch import Watch, WatchHandler
from workers.ledger.owned_objects import OwnedObjectLedger
from workers.manifests import naming
from workers.manifests.ports import ADDRESSED_BY, endpoints_of
from workers.wakeups import Wakeup


class Addresses(WatchHandler):
    """Publishes attempts' endpoints, in a context whose `ports` mode is not `podip`."""

    def __init__(self, api: Api, config: ContextConfig, ledger: OwnedObjectLedger) -> None:
        self._kind = ADDRESSED_BY[config.settings.ports]
        objects = api.of_kind(self._kind, config.namespace)
        self.watch = Watch(objects, self, label_selector=f"{naming.INSTALL}={config.install}").run
        self._ledger = ledger
        self._unpublished: dict[tuple[str, int], list[Endpoint]] = {}
        self._wakeup = Wakeup()

    async def publish(self) -> NoReturn:
        while True:
            await self._wakeup.wait()
            changes, self._unpublished = self._unpublished, {}
            await asyncio.gather(*(self._ledger.publish(*of, new) for of, new in changes.items()))

    def put(self, manifest: Json, /) -> None:
        self._record(manifest, endpoints_of(self._kind, manifest))

    def remove(self, manifest: Json, /) -> None:
        """Its address may soon be someone else's."""
        ports = [each.port for each in endpoints_of(self._kind, manifest)]
        self._record(manifest, [Endpoint(port=port) for port in ports])

    def _record(self, manifest: Json, endpoints: list[Endpoint]) -> None:
        labels = manifest["metadata"].get("labels") or {}
        if naming.JOB in labels and labels.get(naming.ATTEMPT, "").isdecimal():
            self._unpublished[labels[naming.JOB], int(labels[naming.ATTEMPT])] = endpoints
            self._wakeup.notify()
