"""The Jinja2 templates. Ours render JSON, which parses far faster, but YAML will do too."""

import re
import traceback
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import orjson

from broker.model.problems import ParseError
from broker.text import decode
from broker.yaml_reader import load_yaml
from workers.manifests.merging import merge
from workers.manifests.structure import WrongType, check_structure

_PACKAGED = Path(__file__).with_name("templates")
# An editable install has them where the checkout does.
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "templates"
POD = FOLDER / "pod.json.j2"

_ENVIRONMENT = jinja2.Environment(undefined=jinja2.StrictUndefined)
# JSON takes these as they are, but YAML refuses them or reads them as line breaks.
_UNSAFE_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class BrokenTemplate(ValueError):
    """An administrator's template cannot be read or rendered."""


def _to_json(value: object) -> str:
    if isinstance(value, jinja2.Undefined):
        str(value)  # Raises, with the name that is missing.
    text = orjson.dumps(value).decode()
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


_ENVIRONMENT.filters["tojson"] = _to_json


@cache
def script(*names: str) -> str:
    """Shell scripts as one, without their comments, since every pod carries it."""
    lines = [line.strip() for name in names for line in (FOLDER / name).read_text().splitlines()]
    return "\n".join(line for line in lines if line and not line.startswith("#"))


def render(template: Path, what: str = "a pod", /, **values: object) -> dict[str, Any]:
    if template == POD:
        ours: dict[str, Any] = orjson.loads(_compiled(template).render(values))
        return ours
    try:
        text = _compiled(template).render(values)
        parsed = orjson.loads(text) if text.lstrip().startswith("{") else load_yaml(text)
        check_structure(parsed)
    except Exception as error:
        raise BrokenTemplate(f"{template}{_place_and_cause(error, what)}") from None
    pod: dict[str, Any] = {}
    merge(pod, parsed)  # Drops nulls, and parts what YAML's aliases share.
    return pod


def _place_and_cause(error: Exception, what: str) -> str:
    match error:
        case OSError():
            return f": {error.strerror}"
        case jinja2.TemplateSyntaxError():
            return f":{error.lineno}: {error.message}"
        case orjson.JSONDecodeError():
            return f": line {error.lineno} of its output is not JSON: {error.msg}"
        case ParseError(line=int()):
            return f": line {error.line} of its output is {error}"
        case WrongType():
            return f": its output is not {what}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f":{frame.lineno}" for frame in frames if frame.filename == "<template>"]
    return f"{''.join(lines[-1:])}: {error}"


@cache
def _compiled(template: Path) -> jinja2.Template:
    return _ENVIRONMENT.from_string(decode(template.read_bytes()))
