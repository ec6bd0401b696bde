import csv
import io
import tracemalloc

import pytest

from broker import Job, Refused
from broker.cli.export import MAX_COLUMNS, cell, write_csv

JOB = Job(id="a", owner="ada", state="succeeded").model_dump()


async def test_params_and_results_become_columns(backend, cli):
    first, second, _ = await backend.queued(
        {"name": "=1+1", "params": {"LR": "-1e-3"}}, {"params": {"id": 'é,"\nb'}}, {}
    )
    east = await backend.context()
    await east.claim(2)
    await east.end(first, result='{"loss": -0.5, "state": {"a": [1]}, "ok": true}')
    await east.end(second, result="[1, 2]")
    printed = cli.run("jobs", "--csv", PYTHONIOENCODING="ascii").stdout
    one, two, three = csv.DictReader(io.StringIO(printed))
    extra = ["params.LR", "params.id", "result.loss", "result.state", "result.ok", "result"]
    assert list(one)[-6:] == extra
    assert (one["id"], one["name"], one["state"]) == (first, "'=1+1", "succeeded")
    assert [one[name] for name in extra] == ["-1e-3", "", "-0.5", '{"a": [1]}', "true", ""]
    assert (two["params.id"], two["result"], three["state"]) == ('é,"\nb', "[1, 2]", "queued")


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+2", "@SUM(A1)", " =A1", "\n=A1", "--lr"])
def test_formulas_are_defused(text):
    assert cell(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+2.50", "-.5", "-1E-05", "007", "a=b", ""])
def test_numbers_and_plain_text_are_intact(text):
    assert cell(text) == text


def test_control_codes_are_spelt_out():
    assert cell("\x1b[2J\r") == "\\x1b[2J\\r"


def test_too_many_columns_are_refused_before_anything_is_printed():
    output = io.StringIO()
    with pytest.raises(Refused, match="columns"):
        write_csv([JOB | {"result": dict.fromkeys(range(MAX_COLUMNS))}], output)
    assert output.getvalue() == ""


def test_rows_are_not_held_in_memory(tmp_path):
    jobs = (JOB | {"result": f"{n:4000}"} for n in range(1000))
    with (tmp_path / "jobs.csv").open("w") as output:
        tracemalloc.start()
        try:
            write_csv(jobs, output)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < (tmp_path / "jobs.csv").stat().st_size / 4
