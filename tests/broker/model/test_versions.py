"""Only a job that release 1 could not read is sent as a newer version of command."""

import pytest

from broker import JobSpec
from broker.model.versions import version_needed


@pytest.mark.parametrize(
    ("fields", "version"),
    [
        ({"file_mounts": {"/data": "s3://data"}, "infra_retries": 0}, 1),
        ({"file_mounts": {"/data": "r2://data"}}, 2),
        ({"config": {"kubernetes": {"set_pod_resource_limits": False}}}, 2),
    ],
)
def test_the_version_follows_the_fields(fields, version):
    assert version_needed(JobSpec(run="true", **fields)) == version
