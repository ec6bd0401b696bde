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
        names = {owner, *settings.actors_for(owner)}
        if not settings.requires_signatures:
            return names, None
        entries = (settings.owners[name] for name in _signers_for(settings, owner))
        return names, {key for entry in entries for key in entry.public_keys}

    def signer(self, command: Command, route: Route) -> str | None:
        """The entry of `owners` whose key signed the command, or None if signatures are off."""
        settings, sender = self._settings.current, command.actor or command.owner
        if sender != command.owner and not (
            settings.is_open or settings.may_act_for(sender, command.owner)
        ):
            raise Unauthenticated(
                f"{sender} may not act for {command.owner}. An administrator can allow that with "
                f"may_act_for, under {sender} in the worker config's owners."
            )
        if not settings.requires_signatures:
            return None
        if command.signature is None:
            raise Unauthenticated(
                "Commands must be signed here, and this one is not. Set BROKER_SIGNING_KEY to "
                "your key's file, or make a key with `broker keygen`."
            )
        for name in _signers_for(settings, sender):
            if route.verifies(command, settings.owners[name].public_keys):
                return name
        if not settings.owner(sender).public_keys:
            raise Unauthenticated(
                f"The worker config lists no key for {sender}. Check BROKER_USER, or give "
                "the administrator the lines that `broker keygen --show` prints."
            )
        raise Unauthenticated(
            f"The signature matches no key of {sender}. Check BROKER_USER and BROKER_SIGNING_KEY."
        )


def _signers_for(settings: Settings, owner: str) -> list[str]:
    """The owner's own entry first, and then those that may act for the owner."""
    own = [name for name in (owner, "*") if name in settings.owners][:1]
    return [*own, *settings.actors_for(owner)]
