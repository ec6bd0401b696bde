"""Whether a context has the secrets that a job needs."""

from collections.abc import Sequence

from broker.store.holdings import Holding


def secrets_for(
    holdings: Sequence[Holding], context: str, named: Sequence[str] | None = None
) -> tuple[list[Holding], list[str]]:
    """Of a job's secrets, those that the context holds and the names of those that it lacks.

    A job that has `named` none gets all its owner's, bar any whose latest revision is a deletion.
    """
    present = [each for each in holdings if each.context == context and not each.deleted]
    if named is None:
        latest = {each.name: each for each in sorted(holdings, key=lambda each: each.revision)}
        named = [name for name, each in latest.items() if not each.deleted]
    else:
        present = [each for each in present if each.name in named]
    return present, sorted(set(named) - {each.name for each in present})
