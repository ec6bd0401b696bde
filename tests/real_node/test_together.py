"""Code, buckets, volumes, SSH, ports, ranks and secrets in one job, with nested paths."""

from pathlib import Path

from tests.support.owned_objects import SECRETS, objects_of
from tests.support.real_data import (
    AS_USER,
    KEYS,
    ODD,
    claim_on,
    endings,
    send,
    start,
)
from tests.support.requirements import unavailable
from tests.support.uploads import make
from tests.support.waiting import eventually

LOOK = """
set -e
cat code.txt ~/sky_workdir/code.txt in/a/b in/given "$HOME/$ODD/given" ~/conf/given \\
  /disk/given ~/conf/disk/given > /tmp/seen
ssh -n rank-$((1 - RANK)) 'cat code.txt; echo " $AWS_ACCESS_KEY_ID"' >> /tmp/seen
cp /tmp/seen "$HOME/$ODD/out/$RANK"
touch new "/disk/$RANK"
until [ -e "/disk/$((1 - RANK))" ]; do sleep 0.1; done
"""


def test_everything_at_once(installation, real_node, store, tmp_path):
    if not Path("/dev/fuse").exists():
        unavailable("needs /dev/fuse")
    claim_on(real_node, "together", tmp_path / "disk")
    (tmp_path / "disk").chmod(0o777)
    start(installation, real_node, cpus=0.3)
    client = installation.client
    client.create_secret("keys", KEYS, kind="s3")
    given = str(make(tmp_path / "conf", {"given": "given "}) / "given")
    everything = {
        "num_nodes": 2,
        "ssh": True,
        "secrets": ["keys"],
        "envs": {"ODD": ODD},
        "resources": {"cpus": 0.3, "memory": "100Mi", "ports": [8000]},
        "workdir": str(make(tmp_path / "work", {"code.txt": "code "})),
        "volumes": {
            **dict.fromkeys(("/disk", "~/conf/disk"), "together"),
            f"~/{ODD}": {"name": "together", "sub_path": "home"},
        },
        "file_mounts": {
            "in": "s3://data/set",
            f"~/{ODD}/out": {"source": "s3://data/together"},
            "~/conf": str(tmp_path / "conf"),
            **{f"{at}/given": given for at in ("in", f"~/{ODD}", "/disk", "~/conf/disk")},
        },
        "command": ["sh", "-c", LOOK],
    }
    no_code = {"volumes": {"~/sky_workdir/d": "together"}, "run": "touch new ~/sky_workdir/d/new"}
    user = {"config": AS_USER}
    sent = send(client, everything=everything | user, no_code=no_code | user)
    jobs = endings(client, sent)

    for job in jobs.values():
        assert job.state == "succeeded", (job.message, [line.text for line in client.logs(job.id)])
    assert "Unhealthy" not in {event.reason for event in client.events() if event.job_id}
    for rank in range(2):
        seen = store.read(f"data/together/{rank}")
        assert seen == f"code code deep{'given ' * 5}code  ada\n"
    eventually(lambda: not any(real_node.pods(f"broker/job={job.id}") for job in jobs.values()), 60)
    eventually(lambda: not any(objects_of(real_node, SECRETS, job) for job in jobs.values()))
