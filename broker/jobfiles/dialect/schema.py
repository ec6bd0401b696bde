"""Adds other tools' fields to the JSON Schema of a job. Refused fields stay out."""

from typing import Any

from broker.jobfiles.dialect import unsupported
from broker.jobfiles.dialect.sections import Ignored

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "null"]}
_COUNT: Schema = {"type": ["integer", "null"]}
_ANYTHING_ELSE: Schema = {}
"""For a field whose other values are ignored, with a warning."""


def add_spellings(models: dict[str, Schema]) -> None:
    """`models` holds the schema of each model by its name, and is changed in place."""
    fields = {name: model.get("properties", {}) for name, model in models.items()}
    for name, table in {
        "JobSpec": unsupported.TASK,
        "Resources": unsupported.RESOURCES,
        "Choice": unsupported.RESOURCES,
        "Config": unsupported.CONFIG,
        "KubernetesConfig": unsupported.KUBERNETES,
        "Kueue": unsupported.KUEUE,
        "Bucket": unsupported.BUCKET,
    }.items():
        ignored = [field for field, why in table.items() if isinstance(why, Ignored)]
        fields[name] |= {field: {"description": "Ignored, with a warning."} for field in ignored}
    _add_to_job(fields["JobSpec"])
    for name in ("Resources", "Choice"):
        _add_to_resources(fields[name])
    fields["KubernetesConfig"]["quota"] = _map(queue=_TEXT)
    fields["Volume"]["type"] = {"const": "k8s-pvc"}
    mode = fields["Bucket"]["mode"]
    mode["enum"] = [*mode["enum"], *map(str.lower, mode["enum"])]


def _add_to_job(job: Schema) -> None:
    values = {"type": "object", "additionalProperties": {"not": {"type": ["array", "object"]}}}
    job["secrets"]["anyOf"] += [values, {"type": "array", "items": {"type": "string"}}]
    for form in job["envs"]["anyOf"]:
        for pattern, value in form.get("patternProperties", {}).items():
            form["patternProperties"][pattern] = {"anyOf": [value, {"type": "null"}]}
    job["managed_secrets"] = {"type": ["array", "null"], "items": {"type": ["string", "object"]}}
    job["experimental"] = _map(config_overrides=job["config"])
    job["outputs"]["anyOf"].append(_ANYTHING_ELSE)
    job["execution"] = {"const": "serial"}


def _add_to_resources(resources: Schema) -> None:
    codes = {"type": ["integer", "array"], "items": {"type": "integer"}}
    recovery = _map(strategy=_TEXT, max_restarts_on_errors=_COUNT, recover_on_exit_codes=codes)
    resources["network_tier"]["anyOf"].append(_ANYTHING_ELSE)
    resources |= {
        "gpus": resources["accelerators"],
        "cloud": _TEXT,
        "region": _TEXT,
        "priority": _COUNT,
        "job_recovery": {"anyOf": [_TEXT, recovery]},
        "spot_recovery": {"description": "The same as job_recovery."},
        "job_config": _map(max_restarts=_COUNT, completions=_COUNT),
    }


def _map(**fields: Schema) -> Schema:
    return {"type": ["object", "null"], "properties": fields, "additionalProperties": False}
