"""Volumes and buckets as a job file spells them."""

import re

import pytest

from broker import JobSpec
from broker.errors import InvalidInput
from broker.jobfiles import read_jobs
from broker.model.job import buckets_of, shape_fields
from broker.submit.submission import check_submission
from tests.support.checkout import blocks
from workers.admin.config_file import read_settings


@pytest.fixture
def read(tmp_path):
    def jobs(text, rows=None):
        (tmp_path / "job.yaml").write_text(text)
        (tmp_path / "rows.csv").write_text(rows or "")
        table = rows and str(tmp_path / "rows.csv")
        return list(read_jobs([str(tmp_path / "job.yaml")], rows=table, to_run=True))

    return jobs


@pytest.mark.parametrize(
    ("entry", "meaning"),
    [
        ("s3://b", ("s3", "b", "", "COPY")),
        ("GS://b/x/y/", ("gs", "b", "x/y", "COPY")),
        ("{source: 's3://b/x'}", ("s3", "b", "x", "MOUNT")),
        ("{name: b, store: GCS, mode: mount_cached}", ("gs", "b", "", "MOUNT_CACHED")),
        ("R2://b/x", ("r2", "b", "x", "COPY")),
        ("{source: 'nebius://b'}", ("nebius", "b", "", "MOUNT")),
        ("{name: b, store: coreweave}", ("cw", "b", "", "MOUNT")),
        ("{name: b}", (None, "b", "", "MOUNT")),
    ],
)
def test_spellings_of_a_bucket(read, entry, meaning):
    [job] = read(f"file_mounts:\n  /a: {entry}")
    assert buckets_of(job) == {"/a": meaning}


@pytest.mark.parametrize(
    ("field", "entry", "words"),
    [
        ("file_mounts", "oci://b", "oci:// is not supported. Write s3://BUCKET"),
        ("file_mounts", "https://example.com/x", "https:// is not supported"),
        ("file_mounts", "{name: b, store: azure}", "the store azure is not supported"),
        ("file_mounts", "{name: b, source: ./here}", "local files are not uploaded"),
        ("file_mounts", "{name: b, source: [x, y]}", "local files are not uploaded"),
        ("file_mounts", "{name: b, persistent: false}", "persistent: false is not supported"),
        ("file_mounts", "{name: c, source: 's3://b'}", "differs from the URL"),
        ("file_mounts", "s3://$UNSET", "Is a variable missing"),
        ("file_mounts", "s3://b/../c", "no `..`"),
        ("volumes", "Not_A_Claim", "a claim's name"),
        ("volumes", "{name: c, sub_path: /x}", "must be relative"),
        ("volumes", "{name: c, labels: {a: b}}", "labels are for scratch space"),
    ],
)
def test_what_cannot_work_is_refused_by_name(read, field, entry, words):
    with pytest.raises(InvalidInput, match=rf"job.yaml:3: {field}./a.*{re.escape(words)}"):
        read(f"run: x\n{field}:\n  /a: {entry}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("volumes: {/a/: c}\nfile_mounts: {/a: 's3://b'}", "file_mounts./a: another volume"),
        ("volumes: {'~': c}", "volumes.~: a mount cannot replace this folder"),
        (f"file_mounts: { ({f'/{n}': 's3://b' for n in range(33)}) }", "limit of 32 buckets"),
    ],
    ids=["twice", "home", "too many"],
)
def test_places_that_cannot_be_mounted_on(read, text, words):
    with pytest.raises(InvalidInput, match=words):
        read(text)


def test_an_upload_cannot_share_a_mounts_place(tmp_path):
    job = {"file_mounts": {"data": str(tmp_path)}, "volumes": {"~/sky_workdir/data": "c"}}
    with pytest.raises(InvalidInput, match="data: another entry, or a volume, leads"):
        check_submission([job])


SWEEP = """
matrix: {N: [1, 2]}
volumes: {/v: {name: $WHO, sub_path: $N}}
file_mounts: {/b: {source: "s3://$WHO/${N}"}}
"""


def test_each_job_of_a_sweep_sees_its_own_values(read):
    jobs = read(SWEEP, "WHO\nada\nbob\n")
    wanted = [(who, n) for who in ("ada", "bob") for n in "12"]
    assert [(job.volumes["/v"].name, job.volumes["/v"].sub_path) for job in jobs] == wanted
    assert [buckets_of(job)["/b"][1:3] for job in jobs] == wanted
    # Jobs that differ only in a folder wait in one line.
    assert shape_fields(jobs[0]) == shape_fields(jobs[1]) != shape_fields(jobs[2])
    assert buckets_of(JobSpec.model_validate(shape_fields(jobs[0])))["/b"].url == "s3://ada"


def test_a_bad_value_in_a_sweep_is_refused(read):
    with pytest.raises(InvalidInput, match=r"'s name.*WHO='A B'"):
        read(SWEEP, "WHO\nalice\nA B\n")


def test_the_manuals_examples(read, tmp_path):
    *_, volumes, job = blocks("docs/jobs/code-and-data.md", "yaml")
    [workers] = blocks("docs/operate/pods.md#Allowing bucket mounts", "yaml")
    assert [len(each.volumes) for each in read(volumes)] == [3]
    assert [buckets_of(each)["/output"].path for each in read(job)] == ["1", "2"]
    (tmp_path / "workers.yaml").write_text(workers)
    assert read_settings(str(tmp_path / "workers.yaml")).kubernetes.data.bucket_claims
