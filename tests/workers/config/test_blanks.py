"""What a blank or a null means in the worker config."""

import pytest

from broker import JobSpec
from broker.model.options import options_of
from workers.admin.config_file import read_settings
from workers.cluster.selection import config_of
from workers.kube.auth.contexts import KubeContext
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod

IN_EITHER_PLACE = ["kubernetes: %s", "kubernetes: {context_configs: {east: %s}}"]


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "workers.yaml").write_text(text)
        return read_settings(str(tmp_path / "workers.yaml"))

    return from_text


@pytest.mark.parametrize("place", IN_EITHER_PLACE)
def test_a_null_in_pod_config_removes_the_field(read, place):
    settings = read(place % "{pod_config: {metadata: , spec: {enableServiceLinks: null}}}")
    site = config_of(settings, KubeContext("east", "", "default", ""), "broker")
    spec = JobSpec(run="true")
    pod = final_pod(PodInputs(site, "ada", spec, options_of(spec.resources)[0]), None, None)
    assert "enableServiceLinks" not in pod["spec"]


@pytest.mark.parametrize("place", IN_EITHER_PLACE)
def test_any_other_blank_is_the_default(read, place):
    settings = read(place % "{pod_config: , bad_nodes: {failures: }, data: {bucket_claims: }}")
    east = settings.kubernetes.of("east")
    assert (east.pod_config, east.bad_nodes.failures, east.data.bucket_claims) == ({}, 3, {})


@pytest.mark.parametrize(("given", "seconds"), [("", 300), ("1m", 60), ("-1", None)])
def test_reservations_can_be_turned_off(read, given, seconds):
    assert (
        read(f"scheduling:\n  reserve_after: {given}").scheduling.reserve_after_or_never == seconds
    )
