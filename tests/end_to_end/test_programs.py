"""Programs in the sandbox. tests/real_node has the same under a kubelet."""

import sys

from tests.support.jobs import job
from tests.support.programs import SAVED, SAVER, send_endings, stop_all
from workers.config.settings import Settings


def test_programs_behave_as_in_a_terminal(installation, cluster, tmp_path):
    cluster.add_node("a")
    installation.start_worker(cluster)
    client = installation.client
    check_endings = send_endings(client, job, Settings().default_image, tmp_path)
    own = {"PYTHONUNBUFFERED": "", "SAVER": SAVER}
    jobs = {
        "tee": job(f'{sys.executable} -c "$SAVER" | tee log', envs={"SAVER": SAVER}),
        "variables": job(
            'echo "$MASTER_PORT [$PYTHONUNBUFFERED]"; echo ready; sleep 600', envs=own
        ),
    }
    assert stop_all(client, jobs) == {"tee": SAVED, "variables": ("29500 []", "ready")}
    check_endings()
