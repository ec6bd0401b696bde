"""Whether a context has the secrets that a job needs."""

from collections.abc import Sequence

from broker.model.secrets import is_launch_secret
from broker.store.holdings import Holding


def secrets_for(
    holdings: Sequence[Holding],
    context: str,
    named: Sequence[str] | None = None,
    launch_secret: str | None = None,
) -> tuple[list[Holding], list[str]]:
    """Of a job's secrets, those that the context holds and the names of those that it lacks.

    A job that has `named` none gets all its owner's, bar any whose latest revision is a deletion.
    The secret of its own launch command comes last, so its variables win.
    """
    here = {each.name: each for each in holdings if each.context == context and not each.deleted}
    if named is None:
        latest = {each.name: each for each in sorted(holdings, key=lambda each: each.revision)}
        named = [n for n, each in latest.items() if not (each.deleted or is_launch_secret(n))]
    wanted = [*sorted(set(named)), *([launch_secret] if launch_secret else [])]
    return [here[name] for name in wanted if name in here], [n for n in wanted if n not in here]
