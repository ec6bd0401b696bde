"""The records of which secrets each context has. Values are never here."""

from collections.abc import Mapping
from dataclasses import dataclass

import orjson


@dataclass(frozen=True)
class SecretRef:
    """One revision of a secret in one context.

    A deleted one is kept, so that an older revision that arrives late still loses.
    """

    name: str
    context: str
    revision: int
    kind: str = ""
    keys: tuple[str, ...] = ()

    @property
    def deleted(self) -> bool:
        return not self.kind

    def competes_with(self, other: "SecretRef") -> bool:
        """A context has one secret of a name, and one git-ssh secret, for each owner."""
        same_slot = self.name == other.name or self.kind == other.kind == "git-ssh"
        return same_slot and self.context == other.context

    def as_json(self) -> str:
        fields = {"revision": self.revision, "kind": self.kind, "keys": self.keys}
        return orjson.dumps(fields).decode()


def read_secret_refs(fields: Mapping[str, str]) -> list[SecretRef]:
    """From the owner's hash, whose fields are `NAME/CONTEXT`."""
    secret_refs = []
    for field, text in sorted(fields.items()):
        name, _, context = field.partition("/")
        stored = orjson.loads(text)
        secret_refs.append(
            SecretRef(name, context, stored["revision"], stored["kind"], tuple(stored["keys"]))
        )
    return secret_refs
