import pytest

from broker.jobfiles import read_jobs

BODY = "a,0.1,10\nb,0.3,20\nc,0.5,40\n"
TABLE = "MODEL,LR,EPOCHS\n" + BODY


@pytest.fixture
def warnings(tmp_path, monkeypatch):
    def warnings(content):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "job.yaml").write_text("run: train")
        (tmp_path / "rows.csv").write_text(content)
        said = []
        jobs = list(read_jobs(["job.yaml"], rows="rows.csv", warn=said.append))
        assert len(jobs) == len(content.split("\n")) - 2  # A warning drops no row.
        return said

    return warnings


@pytest.mark.parametrize(
    "row",
    [
        "Total,,70",
        "TOTAL:,0.9,70",
        "Grand Total,,",
        "Total (3 runs),,70",
        ",,70",
        "all,0.9,70",
        "Sum,0.9,70",
        "Average,0.3,23.3",
        "Summe,,70",
    ],
)
def test_a_last_row_of_totals_is_named(warnings, row):
    [said] = warnings(f"{TABLE}{row}\n")
    assert said.startswith("rows.csv:5: the row ")
    assert row.replace(",", ", ") in said
    assert "totals" in said


@pytest.mark.parametrize("row", ["name,1/step,count", ",,(epochs)", "-,[-],[h]", ",%,s"])
def test_a_row_of_units_is_named(warnings, row):
    [said] = warnings(f"MODEL,LR,EPOCHS\n{row}\n{BODY}")
    assert said.startswith("rows.csv:2: the row ")
    assert "units" in said


def test_both_are_named_in_a_table_with_decimal_commas(warnings):
    units, totals = warnings("MODEL;HOURS\n;h\na;0,5\nb;1,25\n;1,75\n")
    assert (units.split(":")[1], totals.split(":")[1]) == ("2", "5")


def test_a_total_under_a_long_table_is_named(warnings):
    [said] = warnings("MODEL,LR,EPOCHS\n" + BODY * 6000 + "Total,,420000\n")
    assert said.startswith("rows.csv:18002:")


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE + "d,,5\n",
        TABLE + "total_variation,0.2,5\n",
        "SEED\n1\n2\n3\n",
        "LR,SEED\n0.1,1\n0.2,2\n0.3,3\n",
        "POOLING,SEED\nmax,1\nmean,2\nsum,3\n",
        "BATCH,MODEL\nauto,a\n32,b\n64,c\n",
        "SIZE\n7b\n13\n70\n",
        "DECAY,MODEL\n,a\n0.1,b\n0.2,c\n",
        "LOSS,SEED\ntotal,1\npart,1\ntotal,2\n",
        "MODEL\nonly\n",
    ],
)
def test_ordinary_tables_earn_no_warning(warnings, content):
    assert warnings(content) == []
