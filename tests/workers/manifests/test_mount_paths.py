"""Built-in variables in the paths of volumes, buckets and uploads."""

from dataclasses import replace

import pytest

from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused

JOB = "ab" * 12


def pod_of(inputs, **changes):
    return final_pod(replace(inputs, job_id=JOB, **changes), None, None)["spec"]


def mounts(pod):
    return {m["mountPath"]: m.get("subPath") for m in pod["containers"][0]["volumeMounts"]}


def test_each_pod_gets_its_own_paths_and_other_text_stays(inputs):
    job = """
volumes:
  /a: {name: c, sub_path: "runs/$BROKER_JOB_ID/${BROKER_ATTEMPT}-$RANK"}
  /$SKYPILOT_USER/$BROKER_CONTEXT: {name: c, sub_path: "$RANKS $$ $(RANK) $TOKEN $HOME"}
  $BROKER_WORKDIR/out: c
file_mounts:
  /mapped: {source: "s3://mapped/$SKYPILOT_TASK_ID"}
  /copied/$RANK: s3://other/shard-$RANK
"""
    workers = "kubernetes: {data: {bucket_claims: {'s3://mapped': m}}}"
    pod = pod_of(inputs(job, workers), attempt=2, rank=3)
    assert mounts(pod) == {
        "/a": f"runs/{JOB}/2-3",
        "/ada/east": "$RANKS $$ $(RANK) $TOKEN $HOME",
        "/broker/workdir": "workdir",
        "/broker/workdir/out": None,
        "/mapped": JOB,
        "/copied/3": "bucket",
    }
    assert {"name": "BROKER_BUCKET", "value": "s3://other/shard-3"} in pod["initContainers"][0][
        "env"
    ]


def test_the_jobs_own_value_wins(inputs):
    given = inputs("volumes: {/a: {name: c, sub_path: $RANK}}")
    spec = given.spec.model_copy(update={"envs": {"RANK": "mine"}})
    assert mounts(pod_of(given, spec=spec)) == {"/a": "mine"}


@pytest.mark.parametrize(
    ("volumes", "owner", "cause"),
    [
        ("{/a: {name: c, sub_path: $SKYPILOT_USER}}", "shop/..", "must be relative"),
        ("{/$SKYPILOT_USER: c}", "a:b", "no colon"),
        ("{/$SKYPILOT_USER: c, /ada: d}", "ada", "same path"),
    ],
)
def test_a_value_cannot_spoil_a_path(inputs, volumes, owner, cause):
    with pytest.raises(PodRefused, match=cause):
        pod_of(inputs(f"volumes: {volumes}"), owner=owner)
