"""Keeping a worker process on the stored rules, and storing those of its own file if newer."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import structlog

from broker.errors import InvalidInput, Refused
from workers.admin.config_file import read_settings
from workers.config.live import LiveSettings
from workers.config.rules import SECTIONS, differences, sections_in, turns_signatures_off
from workers.config.settings import Settings
from workers.ledger.roster import process_name
from workers.ledger.rules import Revision, RulesLedger
from workers.wakeups import Wakeup

# In case a wake-up message is lost.
_POLL_SECONDS = 3.0
_APPLY = "To make them the rules all the same, run `broker config apply FILE`."

_log = structlog.get_logger()


class RulesSync:
    """Owns a process's `LiveSettings`. `settings` were read from `path`, if there is a file."""

    def __init__(self, ledger: RulesLedger, settings: Settings, path: str | None = None) -> None:
        self.live = LiveSettings(settings)
        self._ledger = ledger
        self._at_start = settings
        self._path = path
        self._offer: tuple[Settings, float | None] | None = (settings, self._edited_at())
        self._revision = Revision()
        self._unreadable = 0
        self._lock = asyncio.Lock()

    async def follow(self, wakeup: Wakeup) -> NoReturn:
        while True:
            await self.refresh()
            await wakeup.wait(_POLL_SECONDS)

    async def refresh(self) -> None:
        """Must come before any command or job, at the start and after each outage."""
        async with self._lock:
            await self._catch_up()
            while offer := self._offer:
                if await self._store_if_newer(*offer) and self._offer is offer:
                    self._offer = None
                await self._catch_up()

    def reload(self) -> None:
        """Reads the file again. The next `refresh` stores its rules."""
        if not self._path:
            _log.warning("there is no worker config to read again")
            return
        try:
            file = read_settings(self._path)
        except InvalidInput as error:
            _log.error("the worker config was not reloaded", error=str(error))
            return
        self._offer = (file, self._edited_at())
        _log.info("read the worker config again", file=self._path)
        others = [name for name in Settings.model_fields if name not in SECTIONS]
        if changed := [n for n in others if getattr(file, n) != getattr(self._at_start, n)]:
            _log.warning("these settings change only when the worker restarts", settings=changed)

    def _edited_at(self) -> float | None:
        with suppress(OSError):
            return Path(self._path).stat().st_mtime if self._path else None
        return None

    async def _catch_up(self) -> None:
        number = await self._ledger.number()
        if number == self._revision.number or (number and number == self._unreadable):
            return
        try:
            stored = await self._ledger.read()
        except Refused as error:
            if not self._revision.number:
                raise
            self._unreadable = number
            _log.error("keeping the rules that this worker has", error=str(error))
            return
        if stored.number < self._revision.number:
            # A failover or a restore must not bring back a key that was taken away.
            _log.warning("Redis has lost the latest rules, so they are stored again")
            await self._ledger.store(stored, self._revision)
            return
        self._revision = stored
        self.live.replace(stored.laid_over(self._at_start))
        _log.info(
            "rules in force", revision=stored.number, author=stored.author, signer=stored.signer
        )

    async def _store_if_newer(self, file: Settings, edited_at: float | None) -> bool:
        """False if someone else changed the rules meanwhile, so that it must be tried again."""
        old, sections = self._revision, sections_in(file)
        if not sections or self._unreadable > old.number:
            return True
        new = old.rules.model_copy(update={name: getattr(file, name) for name in sections})
        seen = await self._ledger.has_seen(file)
        if old.number and not differences(old.rules, new):
            if not seen:
                await self._ledger.note_seen(file)
        elif why := _why_not(old, new, seen, edited_at):
            _log.warning("ignoring the rules in this worker's file", why=why, revision=old.number)
        else:
            # A file from a fast clock would otherwise make the next ones look older.
            written_at = edited_at and min(edited_at, await self._ledger.now())
            revision = old.followed_by(new, f"worker {process_name()}", written_at=written_at)
            return await self._ledger.store(old, revision, [file])
        return True


def _why_not(old: Revision, new: Settings, seen: bool, edited_at: float | None) -> str | None:
    if not old.number:
        return None
    if turns_signatures_off(old.rules, new):
        return (
            "They would turn signatures off. If you mean that, run "
            "`broker config apply FILE --allow-unsigned`."
        )
    if seen:
        return f"They were in force before, and have been replaced. {_APPLY}"
    if edited_at is not None and edited_at < (old.written_at or 0):
        return f"The file is older than the rules in force. {_APPLY}"
    return None
