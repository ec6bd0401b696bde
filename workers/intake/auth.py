"""Authenticating commands by their signatures."""

from collections.abc import Mapping

from broker.model.commands import Command
from broker.model.signing import Route
from workers.config.settings import Owner


class Authenticator:
    """Knows which signing keys may act for which owners."""

    def __init__(self, owners: Mapping[str, Owner]) -> None:
        self._owners = owners
        self._in_force = any(owner.public_keys for owner in owners.values())
        self._admins = [key for each in owners.values() if each.admin for key in each.public_keys]

    def readers(self, owner: str) -> tuple[set[str], set[str] | None]:
        """Who may read the logs of this owner's jobs: by name, and by key if keys are in force."""
        names = {owner, *(name for name, each in self._owners.items() if each.admin)}
        return names, {*self._keys_of(owner), *self._admins} if self._in_force else None

    def _keys_of(self, owner: str) -> tuple[str, ...]:
        return (self._owners.get(owner) or self._owners.get("*") or Owner()).public_keys

    def check(self, command: Command, route: Route) -> str | None:
        """Returns why the command does not prove its owner, or None if it does."""
        if not self._in_force:
            return None
        if command.signature is None:
            return (
                "Commands must be signed here, and this one is not. Set BROKER_SIGNING_KEY to "
                "your key's file, or make a key with `broker keygen`."
            )
        own = self._keys_of(command.owner)
        if route.verifies(command, [*own, *self._admins]):
            return None
        if not own:
            return (
                f"The worker config lists no key for {command.owner}. Check BROKER_USER, or give "
                "the administrator the lines that `broker keygen --show` prints."
            )
        return (
            f"The signature matches no key of {command.owner}. Check BROKER_USER and "
            "BROKER_SIGNING_KEY."
        )
