"""Outputs, whole logs and peak memory under a real kubelet, with SeaweedFS as the bucket."""

import hashlib

import pytest

from broker import Refused
from tests.support.logs import numbers, once_it_says, texts
from tests.support.real_jobs import job
from tests.support.s3 import ENDPOINT, PASSWORD
from tests.support.waiting import eventually

CHECKPOINT = """
head -c 150000000 /dev/urandom > /tmp/model.pt
sha256sum < /tmp/model.pt | cut -c1-64 > sum
python3 -c 'print(len(bytearray(200_000_000)))' > /dev/null
echo '{"loss": 1}' > "$BROKER_RESULT"
seq 5000
"""


def test_a_checkpoint_goes_through_a_bucket(installation, real_node, store, tmp_path):
    settings = {
        "default_image": real_node.image,
        "artifacts": {"url": "s3://data/kept", "endpoint": ENDPOINT, "region": "any"},
    }
    account = {"AWS_ACCESS_KEY_ID": "ada", "AWS_SECRET_ACCESS_KEY": PASSWORD}
    worker = installation.start_worker(real_node, settings=settings, **account)
    client = installation.client
    saving = "trap 'echo saved > state; exit' TERM; echo up; while :; do sleep 0.1; done"
    train, stopped, gang, step = client.submit_many(
        [
            job(CHECKPOINT, "500Mi") | {"name": "train", "outputs": ["/tmp/model.pt", "sum"]},
            job(saving) | {"outputs": ["state"]},
            job("echo $RANK > rank") | {"name": "gang", "outputs": ["rank"], "num_nodes": 2},
            job('grep -c succeeded "$BROKER_UPSTREAM"; ls "$BROKER_UPSTREAM_OUTPUTS"/*')
            | {"after": ["gang"], "upstream_outputs": True},
        ]
    )
    once_it_says(client, stopped, "up")
    client.cancel(stopped.id)
    done = client.wait_many([train.id, stopped.id, gang.id, step.id], 120)
    assert [each.message for each in done] == [None, "cancelled by ada", None, None]
    assert done[1].ended_at - done[1].started_at < 25, "it took its whole grace period"
    assert texts(client, step) == ["1", "rank"]
    assert client.download(stopped.id, tmp_path)[0].read_text() == "saved\n"
    assert client.download(gang.id, tmp_path, rank=1)[0].read_text() == "1\n"

    model, expected = client.download(train.id, tmp_path)
    assert hashlib.sha256(model.read_bytes()).hexdigest() == expected.read_text().strip()
    assert texts(client, train) == numbers(1, 5000)
    assert done[0].result == {"loss": 1}
    assert 200e6 < client.status(train.id).attempts[0].peak_memory < 530e6
    with pytest.raises(Refused, match="does not belong to bob"):
        installation.client_of("bob").download(train.id, tmp_path)
    assert len(store.rclone("lsf", f":s3:data/kept/{train.id}").split()) == 3

    def check(**more):
        return installation.run("check", clusters=[real_node], settings=settings, **account | more)

    assert "bucket s3://" not in check().stdout
    assert "s3://data/kept cannot be used" in check(AWS_ACCESS_KEY_ID="reader").stdout
    worker.stop()
    installation.start_worker(real_node, settings=settings | {"retention": {"jobs": 0}}, **account)
    eventually(lambda: not store.rclone("lsf", "-R", "--files-only", ":s3:data/kept"))
