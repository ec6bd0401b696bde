"""The JSON Schema files, from the pydantic models: `python -m workers.admin.schemas [FOLDER]`."""

import json
import sys
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from broker.jobfiles.dialect.schema import add_spellings
from broker.model.commands import (
    Command,
    ContextChange,
    Download,
    Drain,
    JobIds,
    Launch,
    Limit,
    OpenTunnel,
    Preview,
    Reprioritize,
    SecretDelete,
    SecretPut,
    UploadKeys,
    UploadPart,
)
from broker.model.job import JobSpec
from broker.model.records import Event
from broker.types import Json
from workers.config.settings import Settings

BODIES: dict[str, type[BaseModel]] = {
    "launch": Launch,
    "cancel": JobIds,
    "reprioritize": Reprioritize,
    "requeue": JobIds,
    "hold": JobIds,
    "release": JobIds,
    "limit": Limit,
    "drain": Drain,
    "resume": ContextChange,
    "forget": ContextChange,
    "fit": Preview,
    "render": Preview,
    "secret_put": SecretPut,
    "secret_delete": SecretDelete,
    "tunnel": OpenTunnel,
    "download": Download,
    "upload_keys": UploadKeys,
    "upload_part": UploadPart,
}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """On its own, `patternProperties` lets through every key that does not match."""
        result = super().dict_schema(schema)
        return result | {"additionalProperties": False} if "patternProperties" in result else result


def schema_files() -> dict[str, str]:
    """The text of each file, by its name."""
    schemas = {
        "job-file": _job_file(),
        "workers-file": _with_blanks(_of(Settings), ("KubernetesSettings", "ContextSettings")),
        "event": _of(Event),
        "command": _of(Command),
        **{f"command-{function}": _of(body) for function, body in BODIES.items()},
    }
    head = {"$schema": _Generator.schema_dialect}
    return {
        f"{name}.schema.json": json.dumps(head | schema, indent=2) + "\n"
        for name, schema in schemas.items()
    }


def _of(model: type[BaseModel]) -> Json:
    return model.model_json_schema(schema_generator=_Generator)


def _job_file() -> Json:
    job = _with_blanks(_of(JobSpec), ("Resources",))
    definitions = job.pop("$defs")
    add_spellings({"JobSpec": job, **definitions})
    one = {"$ref": "#/$defs/JobSpec"}
    return {
        "title": "Job file",
        "description": "One job, or a list of independent jobs.",
        "anyOf": [one, {"type": "array", "items": one}],
        "$defs": {"JobSpec": job, **definitions},
    }


def _with_blanks(schema: Json, sections: Collection[str]) -> Json:
    """In a file, a field with nothing after it is as good as left out."""
    blank = {"type": "null"}
    for model in (schema, *(schema["$defs"][name] for name in sections)):
        for name, field in model["properties"].items():
            notes = {word: field.pop(word) for word in ("default", "description") if word in field}
            forms = field["anyOf"] if field.keys() == {"anyOf"} else [field]
            model["properties"][name] = {
                "anyOf": [f for f in forms if f != blank] + [blank]
            } | notes
    return schema


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "schemas")
    folder.mkdir(exist_ok=True)
    for file_name, text in schema_files().items():
        (folder / file_name).write_text(text)
