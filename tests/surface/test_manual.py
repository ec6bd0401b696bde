"""docs/jobs/python.md says what is public, so it has to name all of that."""

import re

from pydantic import BaseModel

import broker
from tests.support.checkout import ROOT

MANUAL = (ROOT / "docs/jobs/python.md").read_text()


def test_every_name_and_method_is_in_the_manual():
    methods = {name for name in vars(broker.AsyncClient) if not name.startswith("_")}
    assert methods == {name for name in vars(broker.Client) if not name.startswith("_")}
    assert {*broker.__all__, *methods} - set(re.findall(r"`(\w+)", MANUAL)) == set()


def test_specs_and_records_offer_nothing_but_fields_and_what_the_manual_names():
    models = [getattr(broker, name) for name in broker.__all__]
    offered = {
        f"{model.__name__}.{name}"
        for model in models
        if issubclass(model, BaseModel)
        for name in set(dir(model)) - set(dir(BaseModel)) - model.model_fields.keys()
        if not name.startswith("_")
    }
    ended = {"Job.ended", "SubmittedJob.ended", "JobDetails.ended"}
    assert offered == {"JobSpec.as_dict", "Event.as_dict", *ended}
