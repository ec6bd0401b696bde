"""Watches nodes and pods, and gives each pod on one of the agent's nodes a lifecycle."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from broker.types import Json
from workers.backoff import Backoff
from workers.kube.api import Api, Resource
from workers.kube.watch import Watch
from workers.sandbox.agent.lifecycle import PodLifecycle
from workers.sandbox.agent.pod_client import MAX_PAUSE, PodClient
from workers.sandbox.agent.server import listening
from workers.sandbox.nodes import AGENT_ANNOTATION


async def serve(api: Api, root: Path, port: int, keys: Path, on_ready: Callable[[], None]) -> None:
    """Runs until cancelled. `on_ready` is called whenever both watches have caught up."""

    def on_state() -> None:
        if all(each.current for each in watches):
            on_ready()

    def watch(objects: Resource, handler: _ObjectTracker, fields: str | None = None) -> Watch:
        backoff = Backoff(most=MAX_PAUSE)
        return Watch(
            objects,
            handler,
            on_state=on_state,
            forbidden_retry=1,
            backoff=backoff,
            field_selector=fields,
        )

    async with asyncio.TaskGroup() as tasks:
        dispatcher = _Dispatcher(api, root, tasks)
        nodes = _ObjectTracker(dispatcher.put_node, dispatcher.remove_node)
        pods = _ObjectTracker(dispatcher.put_pod, dispatcher.remove_pod)
        watches = [watch(api.nodes(), nodes), watch(api.pods(), pods, "spec.nodeName!=")]
        async with listening(port, keys, dispatcher.find):
            await asyncio.wait([tasks.create_task(each.run()) for each in watches])


class _Dispatcher:
    """Starts a lifecycle for each pod on the agent's nodes. A pod may arrive before its node."""

    def __init__(self, api: Api, root: Path, tasks: asyncio.TaskGroup) -> None:
        self._api = api
        self._root = root
        self._tasks = tasks
        self._served: dict[str, str] = {}  # node name to uid
        self._boots: dict[str, str] = {}  # by the node's uid
        self._down: set[str] = set()  # the nodes that are rebooting
        self._bound: defaultdict[str, dict[str, Json]] = defaultdict(dict)  # by node, then uid
        self._lifecycles: dict[str, PodLifecycle] = {}
        self._uids: dict[tuple[str, str], str] = {}  # by namespace and name

    def find(self, namespace: str, name: str) -> PodLifecycle | None:
        return self._lifecycles.get(self._uids.get((namespace, name), ""))

    def put_node(self, node: Json) -> None:
        metadata = node["metadata"]
        if AGENT_ANNOTATION not in metadata.get("annotations", {}):
            self._stop_serving(metadata["name"])
            return
        self._follow_reboots(node)
        if self._served.get(metadata["name"]) != metadata["uid"]:
            self._served[metadata["name"]] = metadata["uid"]
            for pod in list(self._bound[metadata["name"]].values()):
                self.put_pod(pod)

    def remove_node(self, node: Json) -> None:
        if self._served.get(node["metadata"]["name"]) == node["metadata"]["uid"]:
            self._stop_serving(node["metadata"]["name"])

    def put_pod(self, pod: Json) -> None:
        uid, node = pod["metadata"]["uid"], pod["spec"]["nodeName"]
        self._bound[node][uid] = pod
        self._uids[_full_name(pod)] = uid
        if uid in self._lifecycles:
            self._lifecycles[uid].update(pod)
        elif node in self._served:
            self._lifecycles[uid] = PodLifecycle(pod, PodClient(self._api, pod), self._root)
            if node in self._down:
                self._lifecycles[uid].power_off()
            self._tasks.create_task(self._lifecycles[uid].run())

    def remove_pod(self, pod: Json) -> None:
        self._bound[pod["spec"]["nodeName"]].pop(pod["metadata"]["uid"], None)
        if self._uids.get(_full_name(pod)) == pod["metadata"]["uid"]:
            del self._uids[_full_name(pod)]
        self._forget(pod["metadata"]["uid"])

    def _follow_reboots(self, node: Json) -> None:
        name, uid, status = node["metadata"]["name"], node["metadata"]["uid"], node["status"]
        pods = [self._lifecycles[each] for each in self._bound[name] if each in self._lifecycles]
        boot = status.get("nodeInfo", {}).get("bootID", "")
        if self._boots.setdefault(uid, boot) != boot:
            self._boots[uid] = boot
            self._down.add(name)
            for pod in pods:
                pod.power_off()
        conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
        if conditions.get("Ready") == "True":
            self._down.discard(name)
            for pod in pods:
                pod.power_on()

    def _stop_serving(self, node: str) -> None:
        """As when a machine is switched off: its processes end, and nobody reports it."""
        self._served.pop(node, None)
        for uid in self._bound.get(node, ()):
            self._forget(uid)

    def _forget(self, uid: str) -> None:
        if lifecycle := self._lifecycles.pop(uid, None):
            lifecycle.forget()


def _full_name(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


class _ObjectTracker:
    """A watch's handler that also reports the removals which only a new list reveals."""

    def __init__(self, on_put: Callable[[Json], None], on_remove: Callable[[Json], None]) -> None:
        self._on_put = on_put
        self._on_remove = on_remove
        self._known: dict[str, Json] = {}
        self._unlisted: set[str] = set()

    def begin_list(self) -> None:
        self._unlisted = set(self._known)

    def put(self, obj: Json, /) -> None:
        obj["metadata"].pop("managedFields", None)  # half of its memory
        self._known[obj["metadata"]["uid"]] = obj
        self._unlisted.discard(obj["metadata"]["uid"])
        self._on_put(obj)

    def end_list(self) -> None:
        while self._unlisted:
            self.remove(self._known[self._unlisted.pop()])

    def remove(self, obj: Json, /) -> None:
        self._known.pop(obj["metadata"]["uid"], None)
        self._on_remove(obj)
