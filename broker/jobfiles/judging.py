"""A draft to a spec, or to all that is wrong with it."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from broker.errors import InvalidInput
from broker.jobfiles.drafts import Draft, Flaw
from broker.jobfiles.limits import MOST_PROBLEMS
from broker.model.batches import check_size
from broker.model.job import JobSpec
from broker.model.problems import Path, problems_of
from broker.model.resources import Resources

_NO_VALUE = 'has no value. Give one; write "" for empty text, and "null" for that word'


def judge(draft: Draft) -> list[JobSpec] | list[Flaw]:
    if not isinstance(draft.fields, dict):
        return [Flaw(draft.line_of(()), "a job must be a map of fields, such as `run: echo hi`")]
    fields = _without_blanks(draft.fields, JobSpec)
    if isinstance(fields.get("resources"), dict):
        fields["resources"] = _without_blanks(fields["resources"], Resources)
    try:
        spec = JobSpec.model_validate(fields)
        check_size(spec.as_dict())
    except ValidationError as error:
        flaws = [
            Flaw(draft.line_of(each.path), _reworded(each.message, each.path, fields), each.path)
            for each in problems_of(error, JobSpec)[: MOST_PROBLEMS + 1]
        ]
        return sorted(flaws, key=lambda flaw: flaw.line or 0)
    except InvalidInput as error:
        return [Flaw(draft.line_of(()), str(error))]
    return [spec]


def _without_blanks(fields: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """A field with nothing after it is as good as left out, unless it is misspelt."""
    return {k: v for k, v in fields.items() if v is not None or k not in model.model_fields}


def _reworded(message: str, path: Path, fields: Mapping[str, Any]) -> str:
    around = fields.get(str(path[0])) if len(path) == 2 else None
    blank = isinstance(around, dict) and around.get(path[1], "") is None
    return _NO_VALUE if blank and message == "must be text" else message
