"""All the lines that wait for one context, and whose lines are worth trying."""

from collections.abc import Callable, Mapping, Set
from typing import Generic

from workers.queueing.owner_queue import LineT, OwnerQueue, Scan

_Key = tuple[str, bool]  # an owner, and whether the jobs want GPUs


class _Scanned(Generic[LineT]):
    """A queue, with a scan for jobs within a guarantee and a scan for all jobs."""

    def __init__(self) -> None:
        self.queue = OwnerQueue[LineT]()
        self.scans = self.guaranteed, self.usual = Scan(self.queue), Scan(self.queue)

    @property
    def done(self) -> bool:
        return self.usual.done and self.guaranteed.done


class Backlog(Generic[LineT]):
    """Keeps each owner's queues. A cycle costs nothing for an owner whose scans are done."""

    def __init__(self) -> None:
        self.lines: dict[str, LineT] = {}
        self._keys: dict[str, _Key] = {}
        self._queues: dict[_Key, _Scanned[LineT]] = {}
        self._unfinished: set[_Key] = set()
        self._rescan_all = False
        self._rescan: set[str] = set()

    def put(self, line: LineT) -> None:
        """Adds a line, or takes note of its new head or candidates."""
        candidates = line.candidates if line.head.sort_keys else ()
        key = (line.owner, bool(candidates and candidates[0].requirements.accelerator))
        if not candidates or self._keys.get(line.id, key) != key:
            self.remove(line.id)
        if candidates:
            if key not in self._queues:
                self._queues[key] = _Scanned()
            position = self._queues[key].queue.put(line)
            for scan in self._queues[key].scans:
                scan.include(position)
            self.lines[line.id], self._keys[line.id] = line, key
            self._unfinished.add(key)

    def remove(self, line_id: str) -> None:
        if key := self._keys.pop(line_id, None):
            del self.lines[line_id]
            (queue := self._queues[key].queue).remove(line_id)
            if not queue:
                del self._queues[key]
                self._unfinished.discard(key)

    def rescan(self, owner: str | None = None) -> None:
        """Something has changed that may let this owner's jobs start, or anyone's."""
        if owner is None:
            self._rescan_all = True
        else:
            self._rescan.add(owner)

    def is_to_be_rescanned(self, owner: str | None = None) -> bool:
        return self._rescan_all or owner in self._rescan

    def has_work(self, paused: Set[str] = frozenset()) -> bool:
        """Whether any line is yet to be tried, apart from those of the paused owners."""
        if self._queues and (self._rescan_all or self._rescan):
            return True
        return any(k[0] not in paused and not self._queues[k].done for k in self._unfinished)

    def begin_cycle(self, is_below_guarantee: Callable[[str], bool]) -> None:
        named = {(owner, kind) for owner in self._rescan for kind in (True, False)}
        for key in self._queues if self._rescan_all else named & self._queues.keys():
            for scan in self._queues[key].scans:
                scan.restart()
            self._unfinished.add(key)
        self._rescan_all, self._rescan = False, set()
        for owner, with_gpus in self._unfinished:
            if not (with_gpus and is_below_guarantee(owner)):
                self._queues[owner, with_gpus].guaranteed.finish()
        self._unfinished = {key for key in self._unfinished if not self._queues[key].done}

    def scans(self, *, with_gpus: bool, guaranteed: bool = False) -> Mapping[str, Scan[LineT]]:
        """By owner, those that are not done."""
        queues = ((key[0], self._queues[key]) for key in self._unfinished if key[1] == with_gpus)
        scans = ((owner, each.guaranteed if guaranteed else each.usual) for owner, each in queues)
        return {owner: scan for owner, scan in scans if not scan.done}
