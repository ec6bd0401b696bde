"""The agent's calls to the API server about one pod."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

from broker.types import Json
from workers.backoff import Backoff, retry
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError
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
        self._namespace, self._name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self._pods = api.pods(self._namespace)

    async def report(self, status: Json) -> None:
        # With the uid, so that a later pod of the same name never gets this one's status.
        body = {"metadata": {"uid": self._reference["uid"]}, "status": status}
        # As a kubelet does it. It also costs the API server less than a merge patch.
        await _call(lambda: self._pods.patch(self._name, body, "strategic", subresource="status"))

    async def delete(self) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._reference["uid"]}}
        await _call(lambda: self._pods.delete(self._name, options))

    async def warn(self, reason: str, message: str) -> None:
        event = {
            "metadata": {"generateName": f"{self._name}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **self._reference},
            "source": {"component": "kubelet"},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
        }
        await _call(lambda: self._api.events(self._namespace).create(event))

    async def secrets(self, names: Iterable[str]) -> Secrets:
        get = self._api.secrets(self._namespace).get
        return {name: await _call(partial(get, name)) for name in names}


async def _call(call: Callable[[], Awaitable[Json]]) -> Json | None:
    """Retries until there is an answer. None if the call is refused for good."""

    async def on_error(error: KubeError) -> None:
        if isinstance(error, ApiError):
            if error.status != 404:
                print(error, file=sys.stderr)
            if error.status in _FINAL:
                raise error

    with suppress(ApiError):
        return await retry(call, on_error, errors=KubeError, backoff=Backoff(most=MAX_PAUSE))
    return None
