"""Tags: a caller's own ids on a job."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from broker.errors import InvalidInput
from broker.model.base import Name, matching
from broker.model.plain import plain

_TagName = Annotated[
    str, matching(r"^[A-Za-z0-9_./-]+$", "must be letters, digits, _, ., / and -", 63)
]
Tags = Annotated[dict[_TagName, Name], Field(max_length=16)]


def checked_tags(tags: Mapping[str, object] | None) -> dict[str, str]:
    """As a job would hold them, so that 8841 selects the tag "8841"."""
    try:
        return TypeAdapter(Tags).validate_python(plain(dict(tags))) if tags else {}
    except ValidationError:
        raise InvalidInput("tags: give up to 16 names, each with one line of text.") from None


def has_tags(own: Mapping[str, str] | None, wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= (own or {}).items()
