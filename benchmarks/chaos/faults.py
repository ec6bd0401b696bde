"""The faults. Each heals itself, and returns whether it found anything to hit."""

import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException

from benchmarks.chaos.proxies import Switch
from benchmarks.chaos.stage import CONTEXTS, FENCE, LEASE, PODS, Seat, Stage
from benchmarks.chaos.workload import Submitter
from workers.sandbox.nodes import rebooting
from workers.sandbox.rest import RestError

_MAX_PAUSE = 25


@dataclass(frozen=True)
class Scene:
    stage: Stage
    submitter: Submitter
    context: str
    dice: random.Random

    @property
    def worker(self) -> Seat:
        return self.stage.active(self.context)

    def linger(self, least: float, most: float) -> None:
        time.sleep(self.dice.uniform(least, most))


def kill_worker(scene: Scene) -> bool:
    scene.worker.replace(signal.SIGKILL)
    return True


def kill_worker_mid_create(scene: Scene) -> bool:
    """Its creates arrive after it has died, about when the standby sends its own."""
    seat = scene.worker
    with _struck(seat.api.delay) as hit:
        if hit:
            seat.replace(signal.SIGKILL)
            scene.linger(0, FENCE - 1)
    return hit


def stop_worker(scene: Scene) -> bool:
    scene.worker.replace(signal.SIGTERM)
    return True


def extra_worker(scene: Scene) -> bool:
    twin = scene.worker.spawn()
    try:
        scene.linger(3, 5)
    finally:
        twin.stop()
    return True


def pause_worker(scene: Scene) -> bool:
    """At any instruction, so for less than `fence`: that is a condition of the promise."""
    with _paused(scene.worker):
        scene.linger(LEASE, FENCE - 0.5)
    return True


def pause_worker_past_fence(scene: Scene) -> bool:
    """While its creates wait to be sent again, and until the standby has run one and removed it.

    It wakes before Redis can tell it anything, so only its own clock can hold it back.
    """
    seat = scene.worker
    with _struck(seat.api.throttle) as hit:
        if not hit:
            return False
        time.sleep(0.5)
        seat.process.send_signal(signal.SIGSTOP)
    with seat.redis.stall:
        with _paused(seat):
            _await_passing(scene, seat.api.last_throttled)
        time.sleep(1)
    return True


def restart_redis(scene: Scene) -> bool:
    scene.stage.redis.kill()
    scene.linger(0, 1)
    scene.stage.redis.start()
    return True


def cut_off_redis(scene: Scene) -> bool:
    return _hold(scene, scene.worker.redis.stall, 0.5, 2 * LEASE)


def lose_redis_answers(scene: Scene) -> bool:
    return _hold(scene, scene.worker.redis.cut, 0, 0.5)


def restart_api_server(scene: Scene) -> bool:
    scene.stage.clusters[scene.context].plane.restart_apiserver()
    return True


def answer_429(scene: Scene) -> bool:
    return _hold(scene, scene.worker.api.throttle, 0, 1)


def answer_503(scene: Scene) -> bool:
    return _hold(scene, scene.worker.api.fail, 0.2, 1.5)


def apply_and_answer_500(scene: Scene) -> bool:
    return _hold(scene, scene.worker.api.fail_late, 0.2, 1)


def lose_create_answers(scene: Scene) -> bool:
    """With the watches hung, or they would show the pod before the create is repeated."""
    api = scene.worker.api
    with _struck(api.lose_answers) as hit, api.hang_watches:
        scene.linger(1, 2)
    return hit


def hang_watches(scene: Scene) -> bool:
    return _hold(scene, scene.worker.api.hang_watches, 1, 4)


def delete_pods(scene: Scene) -> bool:
    rest = scene.stage.clusters[scene.context].plane.rest
    return bool([rest.delete(f"{PODS}/{name}") for name in _live_pods(scene)])


def evict_pods(scene: Scene) -> bool:
    rest = scene.stage.clusters[scene.context].plane.rest
    kind = {"apiVersion": "policy/v1", "kind": "Eviction"}
    names = _live_pods(scene)
    for name in names:
        rest.create(f"{PODS}/{name}/eviction", kind | {"metadata": {"name": name}})
    return bool(names)


def remove_node(scene: Scene) -> bool:
    cluster = scene.stage.clusters[scene.context]
    node = scene.dice.choice(cluster.nodes)
    cluster.plane.rest.delete(f"/api/v1/nodes/{node['metadata']['name']}")
    scene.linger(0.2, 3)
    cluster.plane.rest.create("/api/v1/nodes", node)
    return True


def reboot_node(scene: Scene) -> bool:
    """One that has a pod running."""
    rest = scene.stage.clusters[scene.context].plane.rest
    if running := rest.get(PODS, fieldSelector="status.phase=Running")["items"]:
        with rebooting(rest, scene.dice.choice(running)["spec"]["nodeName"]):
            scene.linger(0.2, 2)
    return bool(running)


def replace_secret(scene: Scene) -> bool:
    return scene.submitter.replace_secret(scene.dice)


def cancel_launches(scene: Scene) -> bool:
    """Of jobs that are starting, and of those next in line."""
    return scene.submitter.cancel_some(scene.dice)


@dataclass(frozen=True)
class Kind:
    """Faults overlap, unless they have the same `target` in the same context."""

    inject: Callable[[Scene], bool]
    target: str
    weight: int


KINDS = {
    inject.__name__: Kind(inject, target, weight)
    for inject, target, weight in [
        (kill_worker, "worker", 4),
        (kill_worker_mid_create, "worker", 3),
        (stop_worker, "worker", 2),
        (extra_worker, "worker", 1),
        (pause_worker, "worker", 4),
        (pause_worker_past_fence, "worker", 2),
        (restart_redis, "redis", 2),
        (cut_off_redis, "link", 3),
        (lose_redis_answers, "link", 4),
        (restart_api_server, "cluster", 1),
        (answer_429, "proxy", 2),
        (answer_503, "proxy", 3),
        (apply_and_answer_500, "proxy", 3),
        (lose_create_answers, "proxy", 4),
        (hang_watches, "watch", 3),
        (delete_pods, "cluster", 4),
        (evict_pods, "cluster", 4),
        (remove_node, "cluster", 3),
        (reboot_node, "cluster", 4),
        (replace_secret, "secret", 2),
        (cancel_launches, "client", 6),
    ]
}


def schedule(seed: int, count: int, kinds: Sequence[str]) -> list[tuple[str, str]]:
    """Kinds and contexts. Every kind comes once before chance picks the rest."""
    dice = random.Random(seed)
    chosen = list(kinds[:count])
    chosen += dice.choices(kinds, [KINDS[each].weight for each in kinds], k=count - len(chosen))
    dice.shuffle(chosen)
    return [(kind, dice.choice(CONTEXTS)) for kind in chosen]


def _live_pods(scene: Scene) -> list[str]:
    rest = scene.stage.clusters[scene.context].plane.rest
    pods = rest.get(PODS, fieldSelector="status.phase!=Succeeded,status.phase!=Failed")["items"]
    names = [pod["metadata"]["name"] for pod in pods]
    return scene.dice.sample(names, min(len(names), 3))


def _await_passing(scene: Scene, pod: str) -> None:
    rest = scene.stage.clusters[scene.context].plane.rest
    seen, deadline = False, time.monotonic() + _MAX_PAUSE
    while time.monotonic() < deadline:
        with suppress(OSError, HTTPException, RestError):  # the server may be restarting
            there = bool(rest.get(PODS, fieldSelector=f"metadata.name={pod}")["items"])
            if seen and not there:
                return
            seen |= there
        time.sleep(0.5)


def _hold(scene: Scene, switch: Switch, least: float, most: float) -> bool:
    with _struck(switch) as hit:
        if hit:
            scene.linger(least, most)
    return hit


@contextmanager
def _struck(switch: Switch) -> Iterator[bool]:
    """Turns it on, and waits a little for it to meet some traffic."""
    before, deadline = switch.hits, time.monotonic() + 2
    with switch:
        while switch.hits == before and time.monotonic() < deadline:
            time.sleep(0.002)
        yield switch.hits > before


@contextmanager
def _paused(seat: Seat) -> Iterator[None]:
    seat.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        seat.process.send_signal(signal.SIGCONT)
