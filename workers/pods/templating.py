"""The Jinja2 templates. Ours render JSON, which parses far faster, but YAML will do too."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import orjson
import yaml

_PACKAGED = Path(__file__).with_name("templates")
# An editable install has them where the checkout does.
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "templates"
POD = FOLDER / "pod.json.j2"

_YAML = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ENVIRONMENT = jinja2.Environment(undefined=jinja2.StrictUndefined)
_ENVIRONMENT.filters["tojson"] = lambda value: orjson.dumps(value).decode()


@cache
def script(name: str) -> str:
    """A shell script without its comments, since every pod carries it."""
    lines = (FOLDER / name).read_text().splitlines()
    return "\n".join(line.strip() for line in lines if not line.lstrip().startswith("#"))


def render(template: Path, /, **values: object) -> dict[str, Any]:
    text = _compiled(template).render(values)
    is_json = text.lstrip().startswith("{")
    manifest: dict[str, Any] = orjson.loads(text) if is_json else yaml.load(text, _YAML)
    return manifest


@cache
def _compiled(template: Path) -> jinja2.Template:
    return _ENVIRONMENT.from_string(template.read_text(encoding="utf-8-sig"))
