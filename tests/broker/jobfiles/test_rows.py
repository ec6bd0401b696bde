import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker import InvalidInput
from broker.jobfiles.env_files import read_env_file
from broker.jobfiles.from_csv import csv_rows

CLEAN = "LR,SEED\n0.10,007\n1e-3,no\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("LR,SEED", " LR ,SEED "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My sweep\n\n" + CLEAN,
        "Sweep,\n" + CLEAN,
        '{"LR": 0.10, "SEED": "007"}\n\n{"SEED": "no", "LR": 1e-3}',
    ],
)
def test_however_a_table_is_saved_its_rows_are_the_same(params, content):
    assert params(content) == [{"LR": "0.10", "SEED": "007"}, {"LR": "1e-3", "SEED": "no"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "rows.csv: holds no rows"),
        ("A,B\n", "rows.csv: holds no rows"),
        ("learning rate,B\nx,y\n", "rows.csv:1: column 1: 'learning rate' cannot be a heading"),
        ("A,A\n1,2\n", "rows.csv:1: A: is the heading of both"),
        ('A,B\n"1\n1",2\n3\n', "rows.csv:4: B: the row ends"),
        ("A\n0,1\n", "rows.csv:2: column 2: has a value but no heading"),
        ('A,B\n"1,2\n3,4\n', "rows.csv:2: a cell that starts with"),
        ("A,B\n1,2\nA,B\n", "rows.csv:3: the headings are repeated"),
        ("Sweep\nA;B\n1;2\n", "rows.csv:1: this may be a title"),
        (b"A\n\xe9\n", "rows.csv:2: this is not UTF-8"),
        ("A\n1\n" + "x" * 125_000, "rows.csv:3: the job takes"),
        ('{"A": 1}\n{"A": null}', "rows.csv:2: A: must be text"),
        ('{"A": "\\u0000"}', "rows.csv:1: A: must be valid"),
        ('{"A": 1}\n{"A": 1, "B": 2}', "rows.csv:2: B: must be in every row"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_table_is_told_with_its_line(params, content, message):
    with pytest.raises(InvalidInput) as raised:
        params(content)
    [problem] = raised.value.problems
    assert problem.startswith(message)


def test_rows_and_a_matrix_multiply_and_fill_blank_variables(params):
    job = "envs: {A: null, B: null}\nmatrix: {B: [x, y]}"
    assert [p["A"] + p["B"] for p in params("A\n1\n2\n", job=job)] == ["1x", "1y", "2x", "2y"]
    with pytest.raises(InvalidInput, match=r"job.yaml:2: matrix.B: is a column of rows.csv"):
        params("A,B\n1,2\n", job=job)


cells = st.text('x1 ,;\t|"\né', max_size=5)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(cells.map("v{}".format), cells), max_size=5), st.sampled_from(",;\t"))
def test_what_a_csv_writer_writes_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([("A", "B"), *rows])
    text.seek(0)
    assert [row.values for row in csv_rows(text, ",")] == [{"A": a, "B": b} for a, b in rows]


def test_an_env_file_is_literal(write):
    text = '# note\nexport A=${HOME}\r\n\nB = "x\\ny" # note\nC=\nD=a#b=c\n'
    values = read_env_file(write(".env", text.encode("utf-8-sig")))
    assert values == {"A": "${HOME}", "B": "x\ny", "C": "", "D": "a#b=c"}


def test_an_env_files_errors_quote_nothing(write):
    with pytest.raises(InvalidInput) as raised:
        read_env_file(write(".env", 'hunter2\n\nhunter2/x=\nhunter2=1\nhunter2=2\nB="hunter2\n'))
    assert [each.split(":")[1] for each in raised.value.problems] == ["1", "3", "5", "6"]
    assert "hunter2" not in str(raised.value)
