"""The installation's rules: the sections of the worker config that all workers share."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from workers.config.settings import Settings

SECTIONS = ("owners", "teams", "scheduling")


def rules_of(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(SECTIONS))


def without_defaults(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(SECTIONS), exclude_defaults=True)


def sections_in(file: Settings) -> list[str]:
    """Those that the file spells out."""
    return [name for name in SECTIONS if name in file.model_fields_set]


def with_rules(settings: Settings, rules: Settings) -> Settings:
    update = {name: getattr(rules, name) for name in SECTIONS}
    return settings.model_copy(update=update)


def digest_of(settings: Settings) -> str:
    """Defaults are left out, so that a release which adds a setting still knows an old file."""
    text = orjson.dumps(without_defaults(settings), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()


def turns_signatures_off(old: Settings, new: Settings) -> bool:
    return old.requires_signatures and not new.requires_signatures


def removed_owners(old: Settings, new: Settings, before: frozenset[str]) -> frozenset[str]:
    """The owners who count as removed once `new` replaces `old`, given those who did `before`.

    An entry with no keys may give way to `*`, which then limits its owner. `*` itself counts only
    as the signer for everyone else, or dropping a default limit would stop all jobs.
    """
    gone = {
        name
        for name, entry in old.owners.items()
        if entry.public_keys or (name != "*" and "*" not in new.owners)
    }
    removed = (before | gone).difference(new.owners)
    return removed if new.requires_signatures else removed - {"*"}


def differences(old: Settings, new: Settings) -> list[str]:
    """One line for each entry or setting that was added (+), removed (-) or changed (~)."""
    short = without_defaults(old), without_defaults(new)
    return list(_differences("", rules_of(old), rules_of(new), *short))


def _differences(
    path: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    short_old: Mapping[str, Any],
    short_new: Mapping[str, Any],
) -> Iterator[str]:
    """The short forms have no defaults, which would bury what a whole entry says."""
    for name in {**old, **new}:
        if name not in new:
            yield f"- {path}{name}: {_text(short_old.get(name, old[name]))}"
        elif name not in old:
            yield f"+ {path}{name}: {_text(short_new.get(name, new[name]))}"
        elif isinstance(old[name], dict) and isinstance(new[name], dict):
            short = short_old.get(name, {}), short_new.get(name, {})
            yield from _differences(f"{path}{name}.", old[name], new[name], *short)
        elif old[name] != new[name]:
            yield f"~ {path}{name}: {_text(old[name])} -> {_text(new[name])}"


def _text(value: object) -> str:
    return orjson.dumps(value).decode()
