"""Adds what is new in the public surface to the record. It never removes a line:

python -m tests.surface.record

Each line is one promise, worded so that a compatible change adds lines and alters none.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import click
from pydantic import BaseModel

import broker
from broker.cli import main
from workers.admin.schemas import schema_files

RECORD = Path(__file__).with_name("surface.txt")


def python_surface():
    for name in broker.__all__:
        value = getattr(broker, name)
        yield f"python {name}"
        for base in value.__mro__[1:-1]:
            if base.__name__ in broker.__all__ or base.__module__ == "builtins":
                yield f"python {name} is {base.__name__}"
        if issubclass(value, BaseModel):
            yield from (f"python {name}.{field}" for field in value.model_fields)
        elif dataclasses.is_dataclass(value):
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(value))
        elif issubclass(value, broker.BrokerError):
            yield f"python {name}.exit_code = {value.exit_code}"
        else:
            yield from _methods(name, value)
    for name, attribute in (("Job", "ended"), ("Event", "as_dict"), ("JobSpec", "as_dict")):
        if hasattr(getattr(broker, name), attribute):
            yield f"python {name}.{attribute}"


def _methods(name, cls):
    for method, function in inspect.getmembers(cls, inspect.isfunction):
        if method.startswith("_") and method != "__init__":
            continue
        parameters = list(inspect.signature(function).parameters.values())[1:]
        required = [
            f"*{each.name}" if each.kind == each.VAR_POSITIONAL else each.name
            for each in parameters
            if each.default is each.empty
        ]
        awaited = "await " * inspect.iscoroutinefunction(function)
        call = f"python {awaited}{name}.{method}({', '.join(required)})"
        yield call
        for place, each in enumerate(parameters, 1):
            if each.default is not each.empty:
                where = "" if each.kind == each.KEYWORD_ONLY else f" at {place}"
                yield f"{call} {each.name}={each.default!r}{where}"


def command_surface(command=main, path="broker"):
    needed = [each.name.upper() for each in command.params if each.required]
    yield f"command {' '.join([path, *needed])}"
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            yield f"command {path} takes {parameter.name.upper()}{'...' * (parameter.nargs < 0)}"
            continue
        for flag in (*parameter.opts, *parameter.secondary_opts):
            value = "" if parameter.is_flag else " VALUE"
            yield f"command {path} {flag}{value}{' ...' * parameter.multiple}"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"command {path} {flag} {choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_surface(command.get_command(context, name), f"{path} {name}")


def schema_surface():
    """By path, since the names of definitions are private. Bounds may be eased, so are left out."""
    first_seen = {}

    def promises(place, schema, definitions):
        if not isinstance(schema, dict):
            return
        if "$ref" in schema:
            schema = definitions[schema["$ref"].rpartition("/")[2]]
            first = first_seen.setdefault(json.dumps(schema), place)
            if first != place:
                yield f"schema {place} is like {first}"
                return
        kinds = schema.get("type", [])
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            if kind != "null":
                yield f"schema {place}: {kind}"
        if "properties" in schema:
            yield f"schema {place} needs {', '.join(schema.get('required', ())) or 'nothing'}"
        for value in schema.get("enum", [schema["const"]] if "const" in schema else ()):
            yield f"schema {place} = {json.dumps(value)}"
        for name, each in schema.get("properties", {}).items():
            inner = f"{place}.{name}"
            yield from list(promises(inner, each, definitions)) or [f"schema {inner}"]
        for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from promises(place, each, definitions) if each else [f"schema {place}"]
        for keyword in ("items", "additionalProperties"):
            yield from promises(f"{place}[]", schema.get(keyword), definitions)

    for file, text in schema_files().items():
        schema = json.loads(text)
        yield from promises(file.removesuffix(".schema.json"), schema, schema.get("$defs", {}))


def present():
    return {*python_surface(), *command_surface(), *schema_surface()}


def recorded():
    return set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.touch()
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | present())))
