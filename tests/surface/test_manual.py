"""docs/python.md says what is public, so it has to name all of that."""

import re
from pathlib import Path

import broker

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()


def test_every_name_and_method_is_in_the_manual():
    methods = {name for name in vars(broker.AsyncClient) if not name.startswith("_")}
    assert methods == {name for name in vars(broker.Client) if not name.startswith("_")}
    assert {*broker.__all__, *methods} - set(re.findall(r"`(\w+)", MANUAL)) == set()
