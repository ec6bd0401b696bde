"""Room that the scheduler counts as taken, although the cluster cache shows no pod there yet."""

from collections.abc import Iterable, Sequence
from itertools import count

from workers.placement.capacity import Capacity, Slot
from workers.placement.requests import Requests
from workers.placement.requirements import PodRequirements

Hold = int


class Holds:
    """The one owner of a capacity's holds, be they for claims, new pods or reservations."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._keys: dict[Hold, Sequence[str]] = {}
        self._numbers = count()

    def add(self, slots: Sequence[Slot], requirements: PodRequirements) -> Hold:
        hold = next(self._numbers)
        self._keys[hold] = [f"hold {hold}/{rank}" for rank in range(len(slots))]
        for key, slot in zip(self._keys[hold], slots, strict=True):
            self._capacity.hold(key, slot, requirements)
        return hold

    def restore(self, room: Iterable[tuple[str, str, Requests]]) -> Hold:
        """Holds each pod's requests on its node, as `add` and `assign` once did."""
        hold, keys = next(self._numbers), []
        for pod, node, requests in room:
            self._capacity.hold_requests(pod, node, requests)
            keys.append(pod)
        self._keys[hold] = keys
        return hold

    def assign(self, hold: Hold, pods: Sequence[str]) -> None:
        """Each slot is then held until its pod, given as `namespace/name`, takes its place."""
        for key, pod in zip(self._keys[hold], pods, strict=False):
            self._capacity.rename_hold(key, pod)
        self._keys[hold] = pods

    def release(self, hold: Hold) -> None:
        for key in self._keys.pop(hold):
            self._capacity.release(key)

    def release_all(self) -> None:
        for hold in list(self._keys):
            self.release(hold)
