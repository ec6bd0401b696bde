"""What a pod is given for the sake of some providers."""

import os
import subprocess
from dataclasses import replace

import pytest

from tests.support.checkout import ROOT, blocks
from workers.accelerators.conventions import GKE
from workers.accelerators.offers import Device
from workers.manifests.pod import final_pod
from workers.outcomes.node_faults import start_failure

ON_GKE = Device("nvidia.com/gpu", "L4", "nvidia", 1, {GKE: "nvidia-l4"})
SHOW = 'echo "$PATH $LD_LIBRARY_PATH"'
PROTECTED = "karpenter.sh/do-not-disrupt"


def images(pod):
    return [each["image"] for each in (*pod["spec"]["containers"], *pod["spec"]["initContainers"])]


def test_karpenter_is_told_to_leave_the_pod_alone_unless_someone_says_otherwise(inputs):
    def annotation(workers):
        return final_pod(inputs("", workers), None, "n")["metadata"]["annotations"][PROTECTED]

    assert annotation("") == "true"
    assert (
        annotation(f"kubernetes: {{custom_metadata: {{annotations: {{{PROTECTED}: no}}}}}}") == "no"
    )


@pytest.mark.parametrize(
    "job",
    [
        {"run": SHOW},
        {"run": None, "command": ("env", "sh", "-c", SHOW)},
        {"run": None, "command": ("sh", "-c", SHOW)},
    ],
)
def test_a_job_finds_gkes_driver_after_the_images_own_folders(inputs, tmp_path, job):
    made = inputs("resources: {accelerators: L4}")
    pod = final_pod(replace(made, spec=made.spec.model_copy(update=job)), ON_GKE, "n")
    words = pod["spec"]["containers"][0]["command"]
    words = [w.replace("$$", "$").replace("/usr/local/nvidia", str(tmp_path)) for w in words]

    def paths(**variables):
        env = {"PATH": os.defpath, **variables}
        return subprocess.check_output(words, env=env, text=True, start_new_session=True).split()

    assert paths() == [os.defpath]
    (tmp_path / "lib64").mkdir()
    assert paths() == [f"{os.defpath}:{tmp_path}/bin", f"{tmp_path}/lib64"]
    assert paths(LD_LIBRARY_PATH="/own")[1] == f"/own:{tmp_path}/lib64"


def test_a_command_in_an_image_that_may_have_no_shell_is_left_alone(inputs):
    made = inputs("resources: {accelerators: L4, image_id: distroless}")
    spec = made.spec.model_copy(update={"run": None, "command": ("/train",)})
    pod = final_pod(replace(made, spec=spec), ON_GKE, "n")
    assert pod["spec"]["containers"][0]["command"] == ["/train"]


def test_our_own_images_name_their_registry(inputs):
    pod = final_pod(inputs("num_nodes: 2\nfile_mounts: {/b: 's3://b'}"), None, "n")
    assert {image.partition("/")[0] for image in images(pod)} == {"docker.io"}
    bases = [each for each in (ROOT / "Dockerfile").read_text().splitlines() if each[:4] == "FROM"]
    assert {each.partition("/")[0] for each in bases} == {"FROM docker.io"}


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("python:3.12", "docker.io/library/python:3.12"),
        ("ubuntu@sha256:ab", "docker.io/library/ubuntu@sha256:ab"),
        ("pytorch/pytorch:2.9", "docker.io/pytorch/pytorch:2.9"),
        ("registry.example/a/b", "registry.example/a/b"),
        ("lab:5000/train", "lab:5000/train"),
        ("localhost/train", "localhost/train"),
    ],
)
def test_a_short_image_name_gets_the_default_registry_if_there_is_one(inputs, typed, sent):
    job = f"num_nodes: 2\nresources: {{image_id: 'docker:{typed}'}}"
    assert set(images(final_pod(inputs(job), None, "n"))) == {typed}
    workers = "kubernetes: {default_registry: docker.io}"
    assert set(images(final_pod(inputs(job, workers), None, "n"))) == {sent}


def test_cri_os_refusal_of_a_short_name_is_final_and_has_a_remedy():
    said = "short name mode is enforcing, but image name python:3.12 returns ambiguous list"
    outcome = start_failure("ImageInspectError", said)
    assert outcome.kind == "failed"
    assert "kubernetes.default_registry" in outcome.message


def test_the_manuals_settings_are_valid(inputs):
    examples = blocks("docs/operate/providers.md", "yaml")
    assert examples
    for workers in examples:
        assert final_pod(inputs("", workers), None, None)
