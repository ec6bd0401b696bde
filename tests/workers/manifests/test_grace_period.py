"""The job's `grace_period`, the administrator's cap, and what torchrun is told."""

import pytest

from tests.support.pod_config import spec
from workers.manifests.pod import final_pod

TORCHRUN = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
MOUNT = "file_mounts: {/b: {source: 's3://b'}}\n"
OWN = spec("terminationGracePeriodSeconds: 900") + "\n"


@pytest.mark.parametrize(
    ("job", "cap", "period", "told"),
    [
        ("", None, None, None),
        ("grace_period: 2m", None, 120, "120"),
        ("grace_period: 1.5", None, 2, "2"),
        ("grace_period: 0", None, 1, "1"),
        (OWN, None, 900, None),
        (OWN + "grace_period: 2m", None, 120, "120"),
        ("", "1m", None, None),
        ("", "10s", 10, "10"),
        ("grace_period: 45", "1m", 45, "45"),
        ("grace_period: 1h", "1m", 60, "60"),
        (OWN, "1m", 60, "60"),
        (f"grace_period: 2m\nenvs: {{{TORCHRUN}: 100}}", "1m", 60, "100"),
        (MOUNT, None, 300, None),
        (MOUNT + "grace_period: 10", None, 300, "10"),
        (MOUNT + "grace_period: 10m", None, 600, "600"),
        (MOUNT + "grace_period: 10", "1m", 60, "10"),
        (MOUNT, "1m", 60, "60"),
    ],
)
def test_the_period_on_the_final_pod(inputs, job, cap, period, told):
    workers = f"policy: {{fuse: true, max_grace_period: {cap or 'null'}}}"
    pod = final_pod(inputs(job, workers), None, None)["spec"]
    assert pod.get("terminationGracePeriodSeconds") == period
    values = [each["value"] for each in pod["containers"][0]["env"] if each["name"] == TORCHRUN]
    assert values == ([told] if told else [])


def test_the_cap_lowers_the_administrators_own_period(inputs):
    workers = (
        "policy: {max_grace_period: 1m}\n"
        "kubernetes: {pod_config: {spec: {terminationGracePeriodSeconds: 600}}}"
    )
    assert final_pod(inputs("", workers), None, None)["spec"]["terminationGracePeriodSeconds"] == 60


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.yaml", "preemptible: false\ngrace_period: 2m"),
        ("job.yaml", "preemptible: No\ngrace_period: 120"),
        ("job.json", '{"preemptible": false, "grace_period": "2m"}'),
        ("job.jsonl", '{"preemptible": false, "grace_period": 120}\n'),
    ],
)
def test_every_format_has_both_fields(read, name, text):
    assert read(text, name) == [{"preemptible": False, "grace_period": 120}]
