"""Code, buckets, volumes, SSH, ports, ranks and secrets in one job, with nested paths."""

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
cat code.txt ~/sky_workdir/code.txt "$IN/a/b" "$IN/given" "$HOME/$ODD/given" ~/conf/given \\
  /disk/given ~/conf/disk/given > /tmp/seen
ssh -n rank-$((1 - RANK)) 'cat code.txt; echo " $AWS_ACCESS_KEY_ID"' >> /tmp/seen
cp /tmp/seen "$OUT/$WHO$RANK"
touch new "/disk/$WHO$RANK"
until [ -e "/disk/$WHO$((1 - RANK))" ]; do sleep 0.1; done
"""


def test_everything_at_once(installation, real_node, store, tmp_path):  # noqa: F811
    if not Path("/dev/fuse").exists():
        unavailable("needs /dev/fuse")
    claim_on(real_node, "together", tmp_path / "disk")
    (tmp_path / "disk").chmod(0o777)
    start(installation, real_node, cpus=0.15)
    client = installation.client
    client.create_secret("keys", KEYS, kind="s3")
    given = str(make(tmp_path / "conf", {"given": "given "}) / "given")
    in_home = {"name": "together", "sub_path": "home"}

    def everything(who, home, copied, mounted):
        paths = {"IN": copied.replace("~", home), "OUT": mounted.replace("~", home)}
        return {
            "num_nodes": 2,
            "ssh": True,
            "secrets": ["keys"],
            "envs": {"WHO": who, "ODD": ODD, **paths},
            "resources": {"cpus": 0.15, "memory": "100Mi", "ports": [8000]},
            "workdir": str(make(tmp_path / "work", {"code.txt": "code "})),
            "volumes": {"/disk": "together", f"~/{ODD}": in_home, "~/conf/disk": "together"},
            "file_mounts": {
                copied: "s3://data/set",
                mounted: {"source": "s3://data/together"},
                "~/conf": str(tmp_path / "conf"),
                **dict.fromkeys((f"{copied}/given", f"~/{ODD}/given", "/disk/given"), given),
                "~/conf/disk/given": given,
            },
        }

    user = {"config": AS_USER}
    sent = send(
        client,
        root=everything("root", "/root", "~/in", "out") | {"run": LOOK},
        user=everything("user", "/tmp", "in", f"~/{ODD}/out")
        | user
        | {"command": ["sh", "-c", LOOK]},
        no_code=user
        | {"volumes": {"~/sky_workdir/d": "together"}, "run": "touch new ~/sky_workdir/d/new"},
    )
    jobs = endings(client, sent)

    for job in jobs.values():
        assert job.state == "succeeded", (job.message, [line.text for line in client.logs(job.id)])
    assert "Unhealthy" not in {event.reason for event in client.events() if event.job_id}
    for name in ("root0", "root1", "user0", "user1"):
        seen = store.read(f"data/together/{name}")
        assert seen == f"code code deep{'given ' * 5}code  ada\n"
    eventually(lambda: not any(real_node.pods(f"broker/job={job.id}") for job in jobs.values()), 60)
    eventually(lambda: not any(objects_of(real_node, SECRETS, job) for job in jobs.values()))
