"""What `broker config apply` does."""

from dataclasses import dataclass

from broker.errors import Refused
from workers.config.rules import differences, turns_signatures_off
from workers.config.settings import Settings
from workers.ledger.rules import RulesLedger


@dataclass(frozen=True)
class Applied:
    """What a file changed, or would change. `revision` is the one that is now in force."""

    revision: int
    stored: bool
    changes: list[str]
    removed_owners: list[str]


async def apply_rules(
    ledger: RulesLedger,
    file: Settings,
    author: str,
    public_key: str | None = None,
    *,
    dry_run: bool = False,
    allow_unsigned: bool = False,
) -> Applied:
    """The file's three sections replace the stored ones. `public_key` is the author's own."""
    while True:
        old = await ledger.read()
        if turns_signatures_off(old.rules, file) and not allow_unsigned:
            raise Refused(
                "This file lists no signing key, so anyone could act as any owner. Nothing was "
                "changed. To turn signatures off, add --allow-unsigned."
            )
        entries = [*old.rules.owners.items(), *file.owners.items()]
        signer = next((name for name, each in entries if public_key in each.public_keys), None)
        new, changes = old.followed_by(file, author, signer), differences(old.rules, file)
        removed = sorted(new.removed - old.removed)
        if dry_run or (old.number and not changes):
            return Applied(old.number, False, changes, removed)
        if await ledger.store(old, new):
            return Applied(new.number, True, changes, removed)
