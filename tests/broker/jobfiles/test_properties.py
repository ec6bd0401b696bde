import json

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from broker import InvalidInput, JobSpec
from broker.jobfiles import as_yaml_item

seeded = settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

TRICKY = [*"\n\n\r\t \"'#:-,[]{}&*!|>~\\\x1b\x85\u2028\ufeff\u202eé😀", "null", "010", "---", "<<"]
texts = st.lists(st.sampled_from(TRICKY), max_size=6).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=10
)
variables = st.dictionaries(st.sampled_from(["A", "no", "null", "Y"]), texts)
jobs = st.fixed_dictionaries({"envs": variables, "run": texts}) | st.fixed_dictionaries(
    {"params": variables, "command": st.lists(texts, min_size=1, max_size=3)}
)
job_lists = st.lists(jobs.map(lambda job: JobSpec(**job).as_dict()), min_size=1, max_size=3)


@seeded
@given(job_lists)
def test_written_yaml_is_printable_and_reads_back_the_same(read, jobs):
    text = "".join(map(as_yaml_item, jobs))
    assert text.replace("\n", "").isprintable()
    assert read(text) == yaml.safe_load(text) == jobs


@seeded
@given(job_lists, st.sampled_from([None, 0, 2]), st.booleans())
def test_json_reads_back_the_same(read, jobs, indent, in_ascii):
    assert read(json.dumps(jobs, indent=indent, ensure_ascii=in_ascii), "jobs") == jobs
    lines = "\n".join(json.dumps(job, ensure_ascii=in_ascii) for job in jobs)
    assert read(lines, "jobs") == jobs


@seeded
@given(job_lists)
def test_a_mistake_in_json_is_found_on_its_line(problems, jobs):
    text = json.dumps([*jobs[:-1], jobs[-1] | {"priority": "high"}], indent=1)
    line = text[: text.index('"priority"')].count("\n") + 1
    assert problems(text, "j.json") == [f"j.json:{line}: priority: must be a whole number"]


PIECES = [*TRICKY, "run", "envs", "resources", ": ", "- ", "&a ", "*a", "? ", "!!set ", '"run"']


@settings(seeded, max_examples=600)
@given(
    st.lists(st.sampled_from(PIECES), max_size=15).map("".join) | st.binary(max_size=20),
    st.sampled_from(["j.yaml", "j.json", "j.jsonl", "j"]),
)
def test_any_file_gives_jobs_or_problems_that_name_it(read, content, name):
    try:
        assert read(content, name)
    except InvalidInput as error:
        assert all(problem.startswith(f"{name}:") for problem in error.problems)
