import pytest

from broker.jobfiles import read_jobs
from broker.model.options import options_of
from workers.admin.config_file import read_settings
from workers.cluster.selection import config_of
from workers.kube.auth.contexts import KubeContext
from workers.manifests.inputs import PodInputs


@pytest.fixture
def inputs(tmp_path):
    """The inputs of Ada's pod in `east`, from the text of a job file and of the worker config."""

    def make(job="", workers="", secrets=(), overrides=None):
        (tmp_path / "job.yaml").write_text(f"run: echo\n{job}")
        (tmp_path / "workers.yaml").write_text(workers)
        settings = read_settings(str(tmp_path / "workers.yaml"))
        site = config_of(settings, KubeContext("east", "", "default", ""), "broker")
        [spec] = read_jobs([str(tmp_path / "job.yaml")], overrides)
        return PodInputs(site, "ada", spec, options_of(spec.resources)[0], secrets)

    return make
