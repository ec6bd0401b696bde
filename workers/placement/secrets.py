"""Whether a context has the secrets that a job needs."""

from collections.abc import Sequence

from broker.store.holdings import Holding


def secrets_for(holdings: Sequence[Holding], context: str) -> tuple[list[Holding], list[str]]:
    """Of the owner's secrets, those that the context holds and the names of those that it lacks.

    A secret whose latest revision is a deletion is missed nowhere.
    """
    present = [each for each in holdings if each.context == context and not each.deleted]
    latest = {each.name: each for each in sorted(holdings, key=lambda each: each.revision)}
    wanted = {name for name, each in latest.items() if not each.deleted}
    return present, sorted(wanted - {each.name for each in present})
