import json

import pytest

from broker import InvalidInput
from broker.jobfiles import limits, read_jobs


@pytest.mark.parametrize(
    ("name", "content", "start"),
    [
        ("j.yaml", "run: a\nrun: b", "j.yaml:2: run: duplicate key, first given on line 1"),
        ("j.yaml", "envs:\n  A: 1\n  'A': 2", "j.yaml:3: envs.A: duplicate key"),
        ("j.json", '{"envs": {\n"A": 1,\n"\\u0041": 2}}', "j.json:3: envs.A: duplicate key"),
        ("j.json", '[\n{"run": "a",\n\t"run": "b"}]', "j.json:3: run: duplicate key"),
        ("j.json", '{"run"\n: "a", "run": "b"}', "j.json:1: this job has a duplicate key"),
        ("j.yaml", "name: a\n---\n- run: b", "j.yaml:3: several YAML documents are a pipeline"),
        ("j.yaml", "run: a\nenvs:\n  TOKEN:", "j.yaml:3: envs.TOKEN: has no value"),
        ("j.yaml", "run: a\nevns:", "j.yaml:2: evns: unknown field. Did you mean envs?"),
        ("j.yaml", "envs:\n\tA: 1", "j.yaml:2: not valid YAML: indent with spaces"),
        ("j.yaml", "name: a\nrun: echo a: b", "j.yaml:2: not valid YAML: mapping values"),
        ("j.yaml", "name: é\nrun: \x1b", "j.yaml:2: not valid YAML: it holds a control"),
        ("j.yaml", "run: !!python/name:os.getcwd a", "j.yaml:1: run: unknown tag !!python"),
        ("j.yaml", "name: {{ name }}", "j.yaml:1: name: a key must be text"),
        ("j.yaml", "envs: &a {A: *a}", "j.yaml:1: envs.A: *a names no anchor"),
        ("j.yaml", "envs[0]: a", "j.yaml:1: envs[0]: unknown field"),
        ("j.yaml", "run: `date`", "j.yaml:1: not valid YAML: text that starts with ` needs"),
        ("j.json", '[{"run": "a"},\n]', "j.json:2: not valid JSON: a comma before ]"),
        ("j.json", "// jobs\n{}", "j.json:1: not valid JSON: it has no comments"),
        ("j.yaml", "<<: text", "j.yaml:1: << takes a map"),
        ("j.yaml", "- run: a\n- echo", "j.yaml:2: a job must be a map"),
        ("j.yaml", "# nothing\n", "j.yaml: holds no job"),
        ("j.json", "[]", "j.json: holds no job"),
        ("j.jsonl", "", "j.jsonl: holds no job"),
        ("j.yaml", "name: a\nrun: é".encode("latin-1"), "j.yaml:2: this is not UTF-8"),
        ("j.yaml", "run: a".encode("utf-16")[:-1], "j.yaml: this is not UTF-8"),
        ("j.json", '[{"run": "a"},\n{"run": "b",\n"x"}]', "j.json:3: not valid JSON: expecting"),
        ("j.json", '[{"run": "a"}\n{"run": "b"}]', "j.json:2: not valid JSON: expecting ','"),
        ("j.json", '{"run": "\\ud800"}', "j.json:1: run: is not valid Unicode"),
        ("j.json", '{"command": [\n"a,[",\n{}]}', "j.json:3: command[1]: must be text"),
    ],
)
def test_a_mistake_is_named_with_its_place(problems, name, content, start):
    [problem] = problems(content, name)
    assert problem.startswith(start)


def test_the_problems_of_all_files_come_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text("- rnu: a\n- resources:\n    cpus: 1\n    memroy: 2\n")
    (tmp_path / "b.jsonl").write_text('{"run": \n\n{"cpus": 1}\n')
    with pytest.raises(InvalidInput) as raised:
        list(read_jobs(["a.yaml", "absent.yaml", "b.jsonl"]))
    assert raised.value.problems == [
        "a.yaml:1: rnu: unknown field. Did you mean run?",
        "a.yaml:4: resources.memroy: unknown field. Did you mean memory?",
        "absent.yaml: cannot be read: No such file or directory",
        "b.jsonl:1: not valid JSON: expecting value (column 9)",
        "b.jsonl:3: cpus: unknown field. Did you mean resources.cpus?",
    ]


def test_a_mistake_in_an_anchor_is_told_once(problems):
    assert len(problems("- &a {rnu: a}\n" + "- {<<: *a, name: b}\n" * 50)) == 1


def test_problems_are_capped(problems):
    found = problems("- rnu: a\n" * 1000)
    assert len(found) == 21
    assert found[-1] == "Stopped after 20 problems."


def laughs(item):
    levels = [f"a{n}: &a{n} " + item.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 15)]
    return "\n".join(["a0: &a0 [lol]", *levels])


PAST_A_LIMIT = {
    "aliases.yaml": (laughs("[{}]"), "with any aliases expanded"),
    "deep.yaml": ("run: " + "[" * 100_000, "nested more than 32 deep"),
    "chain.yaml": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
        "nested more than 32 deep",
    ),
    "deep.json": ('{"run": ' + "[" * 100_000, "nested more than 32 deep"),
    "closed.json": ('{"run": ' + "[" * 32 + "]" * 32 + "}", "nested more than 32 deep"),
    "script.yaml": ("run: " + "x" * 130_000, "the limit is 122,880"),
    "line.jsonl": (json.dumps({"run": "x" * 3_000_000}), "limit of 1,048,576 characters"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(problems, name):
    content, words = PAST_A_LIMIT[name]
    [problem] = problems(content, name)
    assert words in problem


def test_a_long_document_is_refused(problems):
    [problem] = problems(b"#" * (limits.MAX_DOCUMENT_CHARACTERS + 1))
    assert "use JSON Lines" in problem


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        next(read_jobs([file.name]))
