"""Reading the worker config."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from broker.errors import InvalidInput
from broker.jobfiles.files import open_text, require_text
from broker.jobfiles.from_yaml import yaml_jobs
from broker.jobfiles.raw_jobs import RawJob
from broker.model.problems import ParseError, problems_of
from workers.admin.config_check import first_problem
from workers.config.settings import Settings


def read_settings(path: str | None) -> Settings:
    if not path:
        return Settings()
    try:
        with open_text(path) as stream:
            text = stream.read()
        require_text(text)
        raw_job = _only_document(text)
    except ParseError as error:
        raise InvalidInput(error.describe(path)) from None
    try:
        fields = _without_blanks(raw_job.fields or {})
        settings = Settings.model_validate(fields, context={"folder": Path(path).absolute().parent})
    except ValidationError as error:
        problems = list(problems_of(error, Settings))
    else:
        if (problem := first_problem(settings)) is None:
            return settings
        problems = [problem]
    errors = [ParseError(raw_job.line_of(each.path), each.message, each.path) for each in problems]
    raise InvalidInput([error.describe(path) for error in errors])


def _only_document(text: str) -> RawJob:
    raw_jobs = []
    for found in yaml_jobs(text):
        if isinstance(found, ParseError):
            raise found
        raw_jobs.append(found)
    if len(raw_jobs) > 1:
        raise ParseError(1, "must be one map of settings")
    return raw_jobs[0] if raw_jobs else RawJob({}, lambda _: 1)


def _without_blanks(value: Any) -> Any:
    """A blank setting is as good as left out. Only within pod_config does a null mean more."""
    if not isinstance(value, dict):
        return value
    return {
        key: each if key == "pod_config" else _without_blanks(each)
        for key, each in value.items()
        if each is not None
    }
