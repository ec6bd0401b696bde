"""What goes into an upload, and what names it."""

import os
import random
import re
import shutil
import subprocess

import pytest

from broker import InvalidInput
from broker.archive import listing
from broker.jobfiles import read_jobs
from broker.model.uploads import MAX_UPLOAD_BYTES
from broker.submit.submission import check_submission
from tests.support.checkout import ROOT
from tests.support.uploads import files_in, make, pack

NAMES = ["a", "b", "a.log", "c d", "éa", "a\n"]
PATTERNS = ["*", "**", "*.log", "a", "b", "?", "[ab]", "c d", "éa", "a*"]


def test_what_is_left_out_is_what_git_leaves_out(tmp_path):
    dice = random.Random(9)
    env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q", tmp_path], check=True, env=env)

    def pattern():
        body = "/".join(dice.choices(PATTERNS, k=dice.choice([1, 1, 2, 3])))
        return dice.choice(["", "", "!"]) + dice.choice(["", "/"]) + body + dice.choice(["", "/"])

    def fill(folder, depth):
        make(folder, {".gitignore": "\n".join(pattern() for _ in range(dice.randrange(4)))})
        for name in dice.sample(NAMES, 3):
            if depth and dice.random() < 0.6:
                fill(folder / name, depth - 1)
            else:
                (folder / name).touch()

    for number in range(80):
        fill(tmp_path / str(number), 3)
    listed = subprocess.check_output(
        ["git", "-C", tmp_path, "ls-files", "-oz", "--exclude-standard"], env=env, text=True
    )
    assert files_in(tmp_path) == set(listed.split("\0")[:-1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_skyignore_has_the_last_word(tmp_path, encoding):
    ignores = {
        ".gitignore": "*.bin\r\n.*ignore\r\n".encode(encoding),
        ".skyignore": "/docs  \r\n# why\r\n\r\n!keep.bin\r\n[\\".encode(encoding),
    }
    names = ["a.bin", "sub/keep.bin", "docs/a", "sub/docs/a", ".git/HEAD"]
    make(tmp_path, dict.fromkeys(names, "") | ignores)
    assert files_in(tmp_path) == {"sub/keep.bin", "sub/docs/a"}


def test_the_repository_around_a_folder_counts_for_a_workdir_only(tmp_path):
    names = ["app/a.csv", "app/b", "app/c", "build/a.csv"]
    make(tmp_path, dict.fromkeys(names, ""))
    make(tmp_path, {".gitignore": "*.csv\nbuild/", ".git/info/exclude": "/app/c"})
    assert files_in(tmp_path / "app") == {"b"}
    assert files_in(tmp_path / "build") == {"a.csv"}
    assert set(pack(file_mounts={"/a": str(tmp_path / "app")})[1]) == {"a.csv", "b", "c"}


def test_an_upload_is_named_by_owner_and_content_alone(tmp_path):
    def name(folder, owner="ada"):
        return pack(owner, workdir=str(folder))[0].workdir.upload

    one = make(tmp_path / "one", {"a": "1", "b/c": "2"})
    two = make(tmp_path / "two", {"b/c": "2", "a": "1"})
    os.utime(two / "a", (5, 5))
    (two / "a").chmod(0o664)
    assert name(one) == name(two) != name(one, "bob")
    (two / "a").write_text("3")
    assert name(one) != name(two)


def test_no_link_leads_out_of_the_folder(tmp_path, caplog):
    work = make(tmp_path / "work", {"a/b/file": "", "..\n/x": ""})
    make(tmp_path, {"private": "secret"})
    links = {
        "up": "../private",
        "absolute": "/etc/passwd",
        "a/b/top": "../..",
        "sly": "a/b/top/../private",
        "a/round": "../../work/a/b/file",
        "loop": "loop",
    }
    for name, target in links.items():
        (work / name).symlink_to(target)
    os.mkfifo(work / "pipe")
    members = pack(workdir=str(work))[1]
    kept = {name: each.linkname for name, each in members.items() if each.issym()}
    assert kept == {"a/b/top": "../..", "a/round": "b/file", "loop": "loop"}
    assert set(members) - set(kept) == {"a", "a/b", "a/b/file", "..\n", "..\n/x"}
    assert len(caplog.records) == 4


def test_too_much_is_refused_with_what_to_leave_out(tmp_path, monkeypatch):
    make(tmp_path, {"small": "1", "data/huge.pt": "", "data/2": ""})
    os.truncate(tmp_path / "data/huge.pt", 10_000 * MAX_UPLOAD_BYTES)  # too long to read
    with pytest.raises(InvalidInput, match=r"limit is 100,000,000.*'data/huge.pt' .*'small'"):
        check_submission([{"workdir": str(tmp_path)}])
    os.truncate(tmp_path / "data/huge.pt", 0)
    monkeypatch.setattr(listing, "MAX_UPLOAD_FILES", 3)
    with pytest.raises(InvalidInput, match=r"fullest folders so far: .*'data' \(2\)"):
        check_submission([{"workdir": str(tmp_path)}])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"workdir": "a"}, "is not a folder"),
        ({"workdir": "https://example.invalid/a.git"}, "workdir: {url: URL}"),
        ({"file_mounts": {"../a": "."}}, "may not have `..`"),
        ({"file_mounts": {"/": "."}}, "/ cannot be replaced"),
        ({"file_mounts": {"/in/": "b:c"}}, "with no colon"),
        ({"file_mounts": {"~bob/a": "a"}}, "own home folder"),
        ({"file_mounts": {"~/sky_workdir/a": "a", "./": "a"}}, "the same place"),
    ],
)
def test_paths_that_make_no_sense(tmp_path, monkeypatch, fields, words):
    monkeypatch.chdir(make(tmp_path, {"a": "", "b:c": ""}))
    with pytest.raises(InvalidInput) as refusal:
        check_submission([fields])
    assert words in str(refusal.value)


def test_a_missing_path_stops_a_submission_but_not_a_dry_run(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(make(tmp_path, {"job.yaml": "run: x\nworkdir: src"}))
    with pytest.raises(InvalidInput, match=r"job.yaml:2: workdir: there is no 'src' in the curr"):
        list(read_jobs(["job.yaml"], to_run=True))
    check_submission(read_jobs(["job.yaml"]))
    assert "must exist when the job is submitted" in caplog.text


def test_paths_see_rows_and_the_matrix_and_each_is_read_once(tmp_path, monkeypatch):
    task = "envs: {E: $M}\nmatrix: {M: [x, y]}\nworkdir: $DIR\nfile_mounts: {/$M/$E: $DIR/f}"
    rows = "DIR,N\n" + "".join(f"{'ab'[n % 2]},{n}\n" for n in range(600))
    monkeypatch.chdir(make(tmp_path, {"t.yaml": task, "r.csv": rows, "a/f": "a", "b/f": "b"}))
    jobs = list(read_jobs(["t.yaml"], rows="r.csv"))
    assert [(job.workdir, job.file_mounts) for job in jobs[1:3]] == [
        ("a", {"/y/$M": "a/f"}),
        ("b", {"/x/$M": "b/f"}),
    ]
    listed, scandir = [], os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: listed.append(path.name) or scandir(path))
        check_submission(jobs)
    assert listed == ["a", "b"]

    shutil.rmtree(tmp_path / "b")
    with pytest.raises(InvalidInput, match=r"t.yaml:3: workdir: there is no 'b'"):
        list(read_jobs(["t.yaml"], rows="r.csv", to_run=True))


def test_the_manual_has_valid_examples_and_the_limits(tmp_path, monkeypatch):
    manual = (ROOT / "docs/jobs/code-and-data.md").read_text()
    local, git, *_ = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    files = dict.fromkeys([".gitconfig", "configs/small.json", "configs/large.json"], "")
    make(tmp_path, files | {"work/a.yaml": local, "work/b.yaml": git})
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path))
    jobs = list(read_jobs(["a.yaml", "b.yaml"], to_run=True))
    check_submission(jobs)
    assert jobs[1].file_mounts["configs/run.json"] == "../configs/large.json"
    assert f" {MAX_UPLOAD_BYTES:,} " in manual
    assert f" {listing.MAX_UPLOAD_FILES:,} " in manual
