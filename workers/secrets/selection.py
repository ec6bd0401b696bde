"""Whether a context has the secrets that a job needs."""

from collections.abc import Sequence

from broker.model.secrets import is_launch_secret
from broker.store.secret_refs import SecretRef


class SecretSelector:
    """Picks a job's secrets from those of its owner that one context holds."""

    def __init__(self, secret_refs: Sequence[SecretRef], context: str) -> None:
        self._here = {h.name: h for h in secret_refs if h.context == context and not h.deleted}
        lasting = [each for each in secret_refs if not is_launch_secret(each.name)]
        latest = {each.name: each for each in sorted(lasting, key=lambda each: each.revision)}
        self._all = [name for name, each in latest.items() if not each.deleted]

    def for_job(
        self, named: Sequence[str] | None = None, launch_secret: str | None = None
    ) -> tuple[list[SecretRef], list[str]]:
        """Of a job's secrets, those that the context holds and the names of those that it lacks.

        A job that has `named` none gets all, except any whose latest revision is a deletion. The
        secret of its own launch command comes last, so its variables win.
        """
        here, wanted = self._here, sorted(set(self._all if named is None else named))
        wanted += [launch_secret] if launch_secret else []
        return [here[n] for n in wanted if n in here], [n for n in wanted if n not in here]
