"""The installation's rules in Redis, one revision at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson
from pydantic import ValidationError

from broker.errors import Refused
from workers.config.rules import differences, digest_of, removed_owners, rules_of, with_rules
from workers.config.settings import Settings
from workers.ledger.scripts import Scripts, as_json

_MAX_MESSAGE_LENGTH = 2000


@dataclass(frozen=True)
class Revision:
    """One version of the rules. Number 0 stands for none having been stored."""

    number: int = 0
    rules: Settings = field(default_factory=Settings)
    removed: frozenset[str] = frozenset()
    author: str = ""
    signer: str | None = None
    written_at: float | None = None
    """When its file was last edited, if a worker stored it. Otherwise when it was stored."""

    def followed_by(
        self, new: Settings, author: str, signer: str | None = None, written_at: float | None = None
    ) -> "Revision":
        removed = removed_owners(self.rules, new, self.removed)
        rules = with_rules(Settings(), new)
        return Revision(self.number + 1, rules, removed, author, signer, written_at)

    def laid_over(self, file: Settings) -> Settings:
        return with_rules(file, self.rules).with_removed(self.removed)


class RulesLedger:
    """Reads and replaces the stored rules, and remembers which contents they have had."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def number(self) -> int:
        return int(await self._scripts.read("HGET", self._keys.rules, "revision") or 0)

    async def read(self) -> Revision:
        if not (stored := await self._scripts.read("HGETALL", self._keys.rules)):
            return Revision()
        try:
            rules = Settings.model_validate_json(stored["json"])
        except ValidationError:
            raise Refused(
                f"Revision {stored['revision']} of the rules has settings that this release does "
                "not know. Upgrade to the release that stored it."
            ) from None
        return Revision(
            int(stored["revision"]),
            rules,
            frozenset(orjson.loads(stored.get("removed", "[]"))),
            stored.get("author", ""),
            stored.get("signer") or None,
            float(stored.get("written_at", 0)),
        )

    async def store(self, old: Revision, new: Revision, files: Sequence[Settings] = ()) -> bool:
        """False if `old` is no longer the stored one. `files` are noted as seen, beside `new`."""
        return bool(
            await self._scripts.run(
                "rules_store",
                replaces=old.number,
                revision=new.number,
                json=as_json(rules_of(new.rules)),
                removed=as_json(sorted(new.removed)),
                author=new.author,
                signer=new.signer,
                written_at=new.written_at and repr(new.written_at),
                digests=[digest_of(each) for each in (new.rules, *files)],
                message="; ".join(differences(old.rules, new.rules))[:_MAX_MESSAGE_LENGTH],
            )
        )

    async def now(self) -> float:
        return await self._scripts.now()

    async def has_seen(self, file: Settings) -> bool:
        return bool(await self._scripts.read("SISMEMBER", self._keys.rules_seen, digest_of(file)))

    async def note_seen(self, file: Settings) -> None:
        await self._scripts.redis.sadd(self._keys.rules_seen, digest_of(file))  # type: ignore[misc]
