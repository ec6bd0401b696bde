"""Validates a raw job, and gives either its spec or all its errors with their lines."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from broker.errors import InvalidInput
from broker.jobfiles.raw_jobs import RawJob
from broker.jobfiles.substitution import expanded, variables_without_values, with_secrets_filled
from broker.model.batches import check_size
from broker.model.job import JobSpec
from broker.model.problems import MAX_PROBLEMS, ParseError, Path, problems_of
from broker.model.resources import Choice, Resources

_NO_VALUE = 'has no value. Give one; write "" for empty text, and "null" for that word'


def validate_job(
    raw_job: RawJob, row: Mapping[str, str] | None = None
) -> list[JobSpec] | list[ParseError]:
    """`row` is one of the rows that the job will be run for."""
    if not isinstance(raw_job.fields, dict):
        return [
            ParseError(raw_job.line_of(()), "a job must be a map of fields, such as `run: echo hi`")
        ]
    fields = with_secrets_filled(_without_blanks(raw_job.fields, JobSpec))
    if isinstance(fields.get("resources"), dict):
        fields["resources"] = _resources_without_blanks(fields["resources"])
    problems = dict(variables_without_values(fields))
    try:
        spec = JobSpec.model_validate(expanded(fields, row or {}))
        check_size(spec.as_dict())
        if not problems:
            return [spec]
    except ValidationError as error:
        for each in problems_of(error, JobSpec):
            path = _as_in(fields, each.path)
            problems.setdefault(path, _reworded(each.message, path, fields))
    except (InvalidInput, ParseError) as error:
        problems[()] = str(error)
    errors = [
        ParseError(raw_job.line_of(path), message, raw_job.written_as(path))
        for path, message in list(problems.items())[: MAX_PROBLEMS + 1]
    ]
    return sorted(errors, key=lambda error: error.line or 0)


def _without_blanks(fields: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """A field with nothing after it is as good as left out, unless it is misspelt."""
    return {k: v for k, v in fields.items() if v is not None or k not in model.model_fields}


def _resources_without_blanks(fields: Mapping[str, Any]) -> dict[str, Any]:
    resources = _without_blanks(fields, Resources)
    for name in ("any_of", "ordered"):
        if isinstance(choices := resources.get(name), list):
            resources[name] = [
                _without_blanks(each, Choice) if isinstance(each, dict) else each
                for each in choices
            ]
    return resources


def _as_in(fields: Mapping[str, Any], path: Path) -> Path:
    """The model reads a map under `secrets` as `secret_envs`."""
    moved = path[:1] == ("secret_envs",) and "secret_envs" not in fields
    return ("secrets", *path[1:]) if moved else path


def _reworded(message: str, path: Path, fields: Mapping[str, Any]) -> str:
    around = fields.get(str(path[0])) if len(path) == 2 else None
    blank = isinstance(around, dict) and around.get(path[1], "") is None
    return _NO_VALUE if blank and message == "must be text" else message
