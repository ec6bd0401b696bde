"""A `command` is made to stop on SIGTERM, and no other container comes within its reach."""

from dataclasses import replace

import pytest

from tests.support.pod_config import spec
from workers.manifests.pod import final_pod

OWN_IMAGE = "resources: {image_id: bare}\n"
MOUNT = "file_mounts: {/b: {source: 's3://b'}}\n"
HELPER = "{name: agent, image: a, securityContext: {privileged: true}}"


def administrators(kind):
    return f"kubernetes: {{pod_config: {{spec: {{{kind}: [{HELPER}]}}}}}}"


@pytest.mark.parametrize(
    ("job", "workers", "way"),
    [
        (OWN_IMAGE, "", "shared"),
        (OWN_IMAGE + "num_nodes: 2\nfile_mounts: {/b: 's3://b'}", "", "shared"),
        (MOUNT, "policy: {fuse: true}", "shell"),
        (MOUNT + OWN_IMAGE, "policy: {fuse: true}", "hook"),
        (
            MOUNT + OWN_IMAGE + "workdir: {url: 'https://example.com/r'}",
            "policy: {fuse: true}",
            "shell",
        ),
        ("", administrators("containers"), "shell"),
        (OWN_IMAGE, administrators("containers"), "hook"),
        (OWN_IMAGE, administrators("initContainers"), "hook"),
        ("", "kubernetes: {pod_config: {spec: {shareProcessNamespace: false}}}", "shell"),
        (spec("hostPID: true"), "policy: {host_namespaces: true}", None),
    ],
    ids=range(10),
)
def test_how_it_is_stopped(inputs, job, workers, way):
    given = inputs(job, workers)
    commanded = given.spec.model_copy(update={"run": None, "command": ("train", "$(A)")})
    pod = final_pod(replace(given, spec=commanded), None, None)["spec"]
    main = pod["containers"][0]
    ways = {
        "shared": pod.get("shareProcessNamespace"),
        "shell": main["command"][0] == "/bin/sh",
        "hook": "lifecycle" in main,
    }
    assert [name for name, used in ways.items() if used] == ([way] if way else [])
    assert main["command"][-2:] == ["train", "$$(A)"]
    assert "broker" not in main["command"]
