"""The agent's calls to the API server about one pod."""

import sys
from collections.abc import Awaitable, Callable, Iterable

from broker.types import Json
from workers.backoff import Backoff
from workers.kube.errors import ApiError, NoAnswer
from workers.kube.transport import Api
from workers.sandbox.agent.environment import Secrets
from workers.sandbox.agent.statuses import timestamp

MAX_PAUSE = 0.5  # the server is on this machine

# No such object, another one of the same name, or a body that will never be accepted.
_FINAL = (400, 404, 409, 422)


class PodClient:
    """Reports on one pod and reads its Secrets. Each call is retried through an outage."""

    def __init__(self, api: Api, pod: Json) -> None:
        self._api = api
        self._reference = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
        self._namespace = f"/api/v1/namespaces/{self._reference['namespace']}"
        self._path = f"{self._namespace}/pods/{self._reference['name']}"

    async def report(self, status: Json) -> None:
        # With the uid, so that a later pod of the same name never gets this one's status.
        body = {"metadata": {"uid": self._reference["uid"]}, "status": status}
        await _persist(lambda: self._api.patch(f"{self._path}/status", body))

    async def delete(self) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._reference["uid"]}}
        await _persist(lambda: self._api.delete(self._path, options))

    async def warn(self, reason: str, message: str) -> None:
        event = {
            "metadata": {"generateName": f"{self._reference['name']}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **self._reference},
            "source": {"component": "kubelet"},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
        }
        await _persist(lambda: self._api.create(f"{self._namespace}/events", event))

    async def secrets(self, names: Iterable[str]) -> Secrets:
        return {name: await self._secret(name) for name in names}

    async def _secret(self, name: str) -> Json | None:
        return await _persist(lambda: self._api.get(f"{self._namespace}/secrets/{name}"))


async def _persist(call: Callable[[], Awaitable[Json]]) -> Json | None:
    """The answer, or None if the call is refused for good."""
    backoff = Backoff(most=MAX_PAUSE)
    while True:
        try:
            return await call()
        except NoAnswer:
            pass
        except ApiError as error:
            if error.status != 404:
                print(error, file=sys.stderr)
            if error.status in _FINAL:
                return None
        await backoff.sleep()
