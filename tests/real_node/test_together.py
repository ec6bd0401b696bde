"""Code, buckets, volumes, SSH, ports, ranks and secrets in one job, with paths inside each other."""

from pathlib import Path

from tests.code.folders import make
from tests.ports.objects import SECRETS, objects_of
from tests.real_node.test_data import (  # noqa: F401
    AS_USER,
    KEYS,
    ODD,
    claim_on,
    endings,
    send,
    start,
    store,
)
from tests.support.requirements import unavailable
from tests.support.waiting import eventually

LOOK = """
set -e
cat code.txt in/a/b in/given ~/sky_workdir/code.txt "$HOME/$ODD/given" "$HOME/$ODD/set/a/b" \
  ~/conf/given ~/conf/set/a/b /disk/given > "/tmp/seen"
ssh -n rank-$((1 - RANK)) 'cat code.txt; echo " $AWS_ACCESS_KEY_ID"' >> /tmp/seen
cp /tmp/seen "out/$WHO$RANK"
touch new "/disk/$WHO$RANK"
until [ -e "/disk/$WHO$((1 - RANK))" ]; do sleep 0.1; done
"""


def test_everything_at_once(installation, real_node, store, tmp_path):  # noqa: F811
    if not Path("/dev/fuse").exists():
        unavailable("needs /dev/fuse")
    claim_on(real_node, "together", tmp_path / "disk")
    (tmp_path / "disk").chmod(0o777)
    start(installation, real_node)
    client = installation.client
    client.create_secret("keys", KEYS, kind="s3")
    given = str(make(tmp_path / "conf", {"given": "given "}) / "given")
    everything = {
        "num_nodes": 2,
        "ssh": True,
        "secrets": ["keys"],
        "resources": {"cpus": 0.01, "memory": "100Mi", "ports": [8000]},
        "workdir": str(make(tmp_path / "work", {"code.txt": "code "})),
        "volumes": {"/disk": "together", f"~/{ODD}": {"name": "together", "sub_path": "home"}},
        "file_mounts": {
            "in": "s3://data/set",
            "out": {"source": "s3://data/together"},
            f"~/{ODD}/set": {"source": "s3://data/set"},
            "~/conf": str(tmp_path / "conf"),
            "~/conf/set": "s3://data/set",
            **dict.fromkeys(("in/given", f"~/{ODD}/given", "/disk/given"), given),
        },
    }
    user = {"envs": {"WHO": "user", "ODD": ODD}, "config": AS_USER}
    sent = send(
        client,
        root=everything | {"run": LOOK, "envs": {"WHO": "root", "ODD": ODD}},
        user=everything | user | {"command": ["sh", "-c", LOOK]},
        no_code=user
        | {"volumes": {"~/sky_workdir/d": "together"}, "run": "touch new ~/sky_workdir/d/new"},
    )
    jobs = endings(client, sent)

    for job in jobs.values():
        assert job.state == "succeeded", (job.message, [line.text for line in client.logs(job.id)])
    for name in ("root0", "root1", "user0", "user1"):
        seen = store.read(f"data/together/{name}")
        assert seen == "code deepgiven code given deepgiven deepgiven code  ada\n"
    eventually(lambda: not any(real_node.pods(f"broker/job={job.id}") for job in jobs.values()), 60)
    eventually(lambda: not any(objects_of(real_node, SECRETS, job) for job in jobs.values()))
