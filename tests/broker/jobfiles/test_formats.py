import codecs
import json

import pytest

JOBS = [{"name": "é", "run": "a\nb\n"}, {"run": "c"}]
SAMPLES = {
    "yaml": "- name: é\n  run: |\n    a\n    b\n- run: c\n",
    "json": json.dumps(JOBS, indent=2, ensure_ascii=False),
    "jsonl": "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS),
}
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    # These two hold json.detect_encoding, which Python does not document.
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "empty lines": lambda text: f"\n  \n{text}\n\n".encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", SAMPLES)
def test_ordinary_files_read_the_same_whatever_their_name(read, form, saved):
    for name in (f"jobs.{form}", f"JOBS.{form.upper()}", "jobs"):
        assert read(SAVED[saved](SAMPLES[form]), name) == JOBS


@pytest.mark.parametrize(
    "typed", ["010", "no", "1.10", "12:30", "1e3", "0x1F", "True", "2026-01-05", "1_000", ".inf"]
)
def test_yaml_scalars_keep_their_text(read, typed):
    text = "name: @\nkey: @\nenvs: {A: @}\nparams: {B: @}\ncommand: [x, @]".replace("@", typed)
    assert read(text) == [
        {
            "name": typed,
            "key": typed,
            "envs": {"A": typed},
            "params": {"B": typed},
            "command": ["x", typed],
        }
    ]


@pytest.mark.parametrize("typed", ["1.10", "1E3", "-0", "true", "NaN", "9" * 5000], ids=range(6))
def test_json_scalars_keep_their_text(read, typed):
    assert read(f'{{"envs": {{"A": {typed}}}}}', "job.json") == [{"envs": {"A": typed}}]


def test_keys_keep_their_text_and_numbers_are_numbers(read):
    text = "envs: {NO: 1, null: 2}\nnode_selector: {010: 1.10}\npriority: 010\n"
    assert read(text + "resources: {use_spot: yes}") == [
        {
            "envs": {"NO": "1", "null": "2"},
            "node_selector": {"010": "1.10"},
            "priority": 10,
            "resources": {"use_spot": True},
        }
    ]


def test_blank_fields_are_left_out_and_arguments_are_never_null(read):
    text = "name:\nenvs:\nresources:\n  any_of:\ncommand: [ls, ~, null, '']"
    assert read(text) == [{"command": ["ls", "~", "null", ""]}]


@pytest.mark.parametrize("typed", ["[L4:1, T4:2]", "{L4:1, T4:2}", "{L4: 1, T4: 2}"])
def test_accelerators_as_list_set_and_map(read, typed):
    [job] = read(f"resources:\n  accelerators: {typed}")
    assert job["resources"] == {"accelerators": ["L4:1", "T4:2"]}


def test_own_keys_win_over_merged_ones_and_the_first_map_over_the_next(read):
    text = "- &a {name: a, run: a}\n- &b {name: b, run: b, key: b}\n- {name: c, <<: [*a, *b]}\n- *a"
    assert read(text)[2:] == [{"name": "c", "run": "a", "key": "b"}, {"name": "a", "run": "a"}]


def test_empty_documents_are_no_pipeline(read):
    assert read("---\n# nothing\n---\nrun: a\n---\n") == [{"run": "a"}]


def test_json_values_may_follow_each_other_as_jq_prints_them(read):
    assert read("\n".join(json.dumps(job, indent=2) for job in JOBS), "j.jsonl") == JOBS


def test_json_lines_keep_their_numbers_past_the_first_megabyte(problems):
    line = json.dumps({"run": "x" * 1000}) + "\n\n"
    assert problems(line * 1500 + '{"run": []}', "jobs") == ["jobs:3001: run: must be text"]
