"""Which of a queue's commands may start next. Each owner's go in order, and owners take turns."""

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from broker.model.commands import MAX_COMMAND_BYTES

MAX_RUNNING = 32
_MAX_REMEMBERED = 100_000
# A large command takes many times its size in memory, so only a few of them run at once.
_SMALL_BYTES, _MAX_LARGE_BYTES = 128 * 1024, MAX_COMMAND_BYTES + 1

_ON_CONTEXTS = ("drain", "resume", "forget")
_ON_JOBS = ("cancel", "reprioritize", "requeue")


class WaitingCommand(NamedTuple):
    """What the start of a payload says. Nothing in it has been authenticated."""

    arq_id: bytes
    owner: str = ""
    function: str = ""
    size: int = 0


class OwnerQueues:
    """A copy of one queue, split by owner. One command of each owner runs at a time.

    Every other turn goes to an owner who has been served before, so that a flood of new owners
    cannot keep those waiting.
    """

    def __init__(self, acts_for_others: Callable[[str], bool]) -> None:
        self.running: dict[str, WaitingCommand] = {}
        self._acts_for_others = acts_for_others
        self._all: dict[bytes, WaitingCommand] = {}
        self._by_owner: OrderedDict[str, deque[WaitingCommand]] = OrderedDict()
        self._served: set[str] = set()
        self._returning: dict[str, None] = {}
        self._turns = 0

    def replace(self, commands: Sequence[WaitingCommand], urgent: int) -> None:
        """Takes the queue as it is now, of which the first `urgent` commands are urgent.

        Owners keep their turns. A newcomer goes last, or first if its command is urgent.
        """
        found: dict[str, deque[WaitingCommand]] = {}
        for each in commands:
            if each.owner not in found:
                found[each.owner] = deque()
            found[each.owner].append(each)
        first = [each.owner for each in commands[:urgent] if each.owner not in self._by_owner]
        turns = dict.fromkeys([*first, *self._by_owner, *found])
        self._by_owner = OrderedDict((owner, found[owner]) for owner in turns if owner in found)
        self._returning = dict.fromkeys(o for o in self._by_owner if o in self._served)
        self._all = {each.arq_id: each for each in commands}

    def take(self) -> WaitingCommand | None:
        """The command to start now, if any. Report back with `done` or `skip`."""
        if len(self.running) >= MAX_RUNNING:
            return None
        large = sum(each.size for each in self.running.values() if each.size > _SMALL_BYTES)
        for owner in chain(self._returning if self._turns % 2 else (), self._by_owner):
            command = self._by_owner[owner][0]
            has_room = command.size <= _SMALL_BYTES or large < _MAX_LARGE_BYTES
            if owner not in self.running and has_room and not self._must_wait(command):
                self.running[owner] = command
                self._turns += 1
                return command
        return None

    def done(self, command: WaitingCommand) -> None:
        """It has left the queue, or has been postponed."""
        del self.running[command.owner]
        if len(self._served) >= _MAX_REMEMBERED:
            self._served.clear()
        self._served.add(command.owner)
        if self._all.pop(command.arq_id, None) and (rest := self._by_owner.pop(command.owner, ())):
            self._returning.pop(command.owner, None)
            rest.remove(command)
            if rest:
                self._by_owner[command.owner] = rest
                self._returning[command.owner] = None

    def skip(self, command: WaitingCommand) -> None:
        """Another worker has it, so its owner is left out until the next `replace`."""
        del self.running[command.owner]
        self._by_owner.pop(command.owner, None)
        self._returning.pop(command.owner, None)

    def _must_wait(self, command: WaitingCommand) -> bool:
        if command.function not in (*_ON_CONTEXTS, *_ON_JOBS):
            return False
        for_others = self._acts_for_others(command.owner)
        if command.function in ("cancel", "requeue") and not for_others:
            return False
        ahead = takewhile(lambda each: each.arq_id != command.arq_id, self._all.values())
        return any(self._follows(command, for_others, each) for each in ahead)

    def _follows(self, command: WaitingCommand, for_others: bool, earlier: WaitingCommand) -> bool:
        """The only cases in which the order of two owners' commands can change the result."""
        if command.function in _ON_CONTEXTS:
            return earlier.function in _ON_CONTEXTS
        if command.function == earlier.function == "reprioritize":
            return for_others or self._acts_for_others(earlier.owner)
        # An admin's command first admits the jobs that it names, and those need their uploads.
        return for_others and earlier.function == "upload_keys"
