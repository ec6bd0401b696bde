"""Authenticating commands by their signatures."""

from broker.model.commands import Command
from broker.model.signing import Route
from workers.config.live import LiveSettings
from workers.config.settings import Settings


class Unauthenticated(Exception):
    """A command does not prove its owner."""


class Authenticator:
    """Knows which signing keys may act for which owners, under the rules of the moment."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings

    def readers(self, owner: str) -> tuple[set[str], set[str] | None]:
        """Who may read the logs of this owner's jobs: by name, and by key if keys are in force."""
        settings = self._settings.current
        names = {owner, *(name for name, each in settings.owners.items() if each.admin)}
        if not settings.requires_signatures:
            return names, None
        entries = (settings.owners[name] for name in _signers_for(settings, owner))
        return names, {key for entry in entries for key in entry.public_keys}

    def signer(self, command: Command, route: Route) -> str | None:
        """The entry of `owners` whose key signed the command, or None if signatures are off."""
        settings = self._settings.current
        if not settings.requires_signatures:
            return None
        if command.signature is None:
            raise Unauthenticated(
                "Commands must be signed here, and this one is not. Set BROKER_SIGNING_KEY to "
                "your key's file, or make a key with `broker keygen`."
            )
        for name in _signers_for(settings, command.owner):
            if route.verifies(command, settings.owners[name].public_keys):
                return name
        if not settings.owner(command.owner).public_keys:
            raise Unauthenticated(
                f"The worker config lists no key for {command.owner}. Check BROKER_USER, or give "
                "the administrator the lines that `broker keygen --show` prints."
            )
        raise Unauthenticated(
            f"The signature matches no key of {command.owner}. Check BROKER_USER and "
            "BROKER_SIGNING_KEY."
        )


def _signers_for(settings: Settings, owner: str) -> list[str]:
    """The owner's own entry first, and then the admins'."""
    own = [name for name in (owner, "*") if name in settings.owners][:1]
    return [*own, *(name for name, each in settings.owners.items() if each.admin)]
