"""Huge input is refused with little work, and large valid input is still read."""

import json
import resource
import subprocess
import sys

import pytest

from broker import InvalidInput
from broker.jobfiles import read_jobs, reading
from broker.jobfiles.env_files import read_env_file
from broker.model.batches import Batch
from broker.model.job import to_spec
from broker.submit.submission import check_submission

MILLION = {"run": "x", "matrix": {name: list(range(100)) for name in "ABC"}}
ROWS = ["job.yaml", "--rows"]
# By name: the arguments before the file, its content, and what the refusal says.
HUGE = {
    "one.json": ([], lambda: '{"command":[' + "1," * 30_000_000 + "1]}", ":1: the job is longer"),
    "many.jsonl": ([], lambda: "{}\n" * 2_000_001, ": A submission is limited"),
    "many.yaml": ([], lambda: "- &a {}\n" + "- *a\n" * 2_000_000, ": A submission is limited"),
    "gpus.json": ([], lambda: json.dumps({"resources": {"gpus": f"a{' ' * 900_000}b"}}), ":1: "),
    "key.json": (
        [],
        lambda: json.dumps({"matrix": {"A" * 500_000: [[]] * 100_000}}),
        ":1: matrix: the key",
    ),
    "row.csv": (ROWS, lambda: "A,B\n" + ('"\n",' + "ab," * 1000) * 20_000, ":2: the row is longer"),
    "a.env": (["job.yaml", "--env-file"], lambda: f"A=a{' ' * 900_000}b\n!", ":2: write NAME"),
}


def limited(*arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    command = [sys.executable, "-m", "broker", "submit", "--dry-run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, check=False)


@pytest.mark.heavy
@pytest.mark.parametrize("name", HUGE)
def test_a_huge_file_is_refused_within_limits(write, name):
    arguments, content, message = HUGE[name]
    write("job.yaml", "run: x")
    done = limited(*arguments, write(name, content()))
    assert done.returncode == 2
    assert name + message in done.stderr


def test_ignore_patterns_do_not_backtrack(write, tmp_path):
    write("work/.gitignore", "\n".join(["*a" * 12 + "b", "**/a/" * 15 + "b", "*a" * 100_000]))
    write("work/" + "a" * 250, "")
    (tmp_path / "work" / ("a/" * 60)).mkdir(parents=True)
    assert limited(write("job.yaml", "workdir: work")).returncode == 0


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([MILLION, {}, MILLION, MILLION], "limited to 2,000,000 jobs"),
        ([MILLION, {"rn": "x"}], "rn: unknown field"),
        ([MILLION | {"after": ["nobody"]}], "is named 'nobody'"),
        ([MILLION | {"name": "a", "after": ["a"]}], "wait for each other"),
        ([MILLION | {"name": "a"}, {"after": ["a"]}], "at most 10,000 others"),
    ],
)
def test_sweeps_are_not_expanded_before_a_refusal(write, monkeypatch, jobs, message):
    files = [write(f"{number}.json", json.dumps(job)) for number, job in enumerate(jobs)]
    with pytest.raises(InvalidInput, match=rf"\.json.*{message}"):
        next(read_jobs(files, check_after=True))
    added, add = [], Batch.add
    monkeypatch.setattr(Batch, "add", lambda *given: added.append(1) or add(*given))
    with pytest.raises(InvalidInput, match=message):
        check_submission(iter(jobs))
    assert len(added) <= len(jobs)


def test_large_sweeps_that_pair_up_keep_their_order(write):
    sweep = {"matrix": {"A": list(range(101)), "B": list(range(100))}}
    jobs = [sweep | {"name": "a"}, {"name": "b", "params": {"A": 1}, "after": ["a"]}]
    specs = list(read_jobs([write("jobs.json", json.dumps(jobs))], check_after=True))
    assert [spec.name for spec in specs] == ["a"] * 10_100 + ["b"]
    check_submission(jobs)


@pytest.mark.parametrize("layout", ["- &a {run: %s}\n" + "- *a\n" * 30, "---\nrun: %s\n" * 30])
def test_few_large_wrong_jobs_are_validated(problems, monkeypatch, layout):
    seen, validate = [], reading.validate_job
    monkeypatch.setattr(reading, "validate_job", lambda *a: seen.append(1) or validate(*a))
    found = problems(layout.replace("%s", "x" * 200_000))
    assert "the job takes" in found[0]
    assert "may be more problems" in found[-1]
    assert len(seen) <= 2


def test_a_large_pipeline_has_each_job_once(read):
    jobs = read(f"---\nrun: {'x' * 100_000}\n" * 5)
    assert [job.get("after") for job in jobs] == [None, *([f"job-{n}"] for n in range(1, 5))]


def test_nested_lists_share_the_limit_of_a_job(problems):
    # The syntax error at the end is never reached.
    [problem] = problems("a: " + f"[{'x' * 600_000}," * 3 + "}")
    assert problem.startswith("job.yaml:1: this is longer")


def test_a_long_json_file_is_read_across_windows(read, problems):
    jobs = [{"run": str(number) * 40_000} for number in range(50)]
    assert read(json.dumps(jobs), "a.json") == jobs
    [problem] = problems(json.dumps(jobs, indent=0)[:-1] + ',{"run" 1}]', "a.json")
    assert problem == "a.json:152: not valid JSON: expecting ':' delimiter (column 9)"


def test_long_runs_of_spaces_stay_in_an_env_file(write):
    run = " \t" * 50
    path = write("a.env", f'{run}A{run}={run}a{run}b{run}# why\nB="\\t{run} "')
    assert read_env_file(path) == {"A": f"a{run}b", "B": f"\t{run} "}


def test_python_values_that_share_or_contain_themselves_are_refused():
    bomb, loop = ["x"] * 1000, []
    loop.append(loop)
    with pytest.raises(InvalidInput, match="3,000,000 values"):
        to_spec({"command": [[bomb] * 1000] * 1000})
    with pytest.raises(InvalidInput, match="contain themselves"):
        to_spec({"command": loop})
