"""Jobs on GPUs that exist only as ResourceSlices, beside a node with a device plugin."""

from tests.support.dra import (
    CLAIMS,
    SLICES,
    add_claim,
    claim,
    claim_controller,
    claims_in,
    device_classes,
    resource_slice,
)
from tests.support.jobs import job, no_pod_is_left, pod_of, pods_of
from tests.support.waiting import eventually


def test_jobs_gangs_and_clean_up(installation, cluster):
    client = installation.client

    def h100s():
        return [(each.total, each.free) for each in client.gpus() if each.model == "H100"]

    with device_classes(cluster), claim_controller(cluster):
        cluster.add_node(
            "dra", gpu=None, taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]
        )
        cluster.add_node("plugin", gpu="NVIDIA-H100-80GB-HBM3", gpus=2)
        cluster.create(SLICES, resource_slice("dra", 4))
        add_claim(cluster, claim("theirs", "dra", "gpu-0"))
        worker = installation.start_worker(cluster)
        eventually(lambda: h100s() == [(6, 5)])
        assert [client.fit(job(gpus=f"H100:{n}"))[0].fit for n in (3, 4, 5)] == [
            "now",
            "later",
            "never",
        ]

        gang = installation.until(client.submit(job(gpus="H100:2", num_nodes=2)), state="running")
        assert {each["spec"]["nodeName"] for each in pods_of(cluster, gang)} == {"dra", "plugin"}
        eventually(lambda: h100s() == [(6, 1)])
        sweep = client.submit_many(job("true", "H100:1") for _ in range(3))
        ended = client.wait_many([each.id for each in sweep], 60)
        assert [(each.state, each.attempt) for each in ended] == [("succeeded", 1)] * 3
        client.cancel(gang.id)
        eventually(lambda: claims_in(cluster) == ["theirs"])

        running = installation.until(client.submit(job(gpus="H100:3")), state="running")
        pod = pod_of(cluster, running)
        ours = cluster.get(f"{CLAIMS}/{pod['metadata']['name']}")
        assert len(ours["status"]["allocation"]["devices"]["results"]) == 3
        assert ours["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"]

        # What a worker leaves if it dies just after an attempt has ended.
        worker.stop()
        labels = ours["metadata"]["labels"] | {"broker/job": gang.id}
        cluster.create(
            CLAIMS, {"metadata": {"name": "left", "labels": labels}, "spec": ours["spec"]}
        )
        installation.start_worker(cluster)
        eventually(lambda: "left" not in claims_in(cluster))
        assert pod["metadata"]["name"] in claims_in(cluster)
        client.cancel(running.id)
        no_pod_is_left(cluster)
        eventually(lambda: claims_in(cluster) == ["theirs"] and h100s() == [(6, 5)])
