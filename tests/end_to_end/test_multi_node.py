"""Racks, fast networks and TPU slices, with a real worker and a real kube-scheduler."""

from tests.support.jobs import FOR_EVER, job, pods_of
from tests.support.waiting import eventually
from workers.sandbox.nodes import node_manifest

RACK, EFA = "example.com/rack", "vpc.amazonaws.com/efa"
SETTINGS = {"kubernetes": {"topology": ["example.com/row", RACK]}}


def add_racks(cluster, *names):
    for name in names:
        cluster.add_node(name, labels={"example.com/row": "r", RACK: name[0]})


def add_node_with(cluster, name, resources, **fields):
    node = node_manifest(name, **fields)
    for part in ("capacity", "allocatable"):
        node["status"][part] |= resources
    cluster.add_node_manifest(node)


def test_a_gang_waits_for_one_rack_and_status_shows_the_domains(installation, cluster):
    add_racks(cluster, "a1", "a2", "b1", "b2", "b3")
    installation.start_worker(cluster, settings=SETTINGS)
    client = installation.client
    assert "block r, rack b" in installation.run("gpus", "--nodes").stdout
    first = client.submit(job(gpus="L4:4", num_nodes=2))
    assert installation.until(first, state="running").attempts[0].nodes == ["a1", "a2"]
    second = client.submit(job(gpus="L4:4"))
    installation.until(second, state="running")
    client.cancel(first.id)

    gang = client.submit(job(gpus="L4:4", num_nodes=3, topology="rack"))
    assert "has room for 2 now" in installation.until(gang, reason="DomainsBusy").message
    [fit] = client.fit(job(gpus="L4:4", num_nodes=4, topology="rack"))
    assert fit.fit == "never" and "rack b of block r, could hold 3" in fit.message
    client.cancel(second.id)
    [attempt] = installation.until(gang, state="running").attempts
    assert attempt.domains == {"block": ["r"], "rack": ["b"]}
    assert "block r, rack b" in installation.run("status", gang.id).stdout


def test_kube_scheduler_keeps_unpinned_ranks_in_one_rack(installation, cluster):
    add_racks(cluster, "a1", "b1", "b2", "b3", "c1")
    installation.start_worker(cluster, settings=SETTINGS)
    spread = {"maxSkew": 9, "topologyKey": RACK, "whenUnsatisfiable": "DoNotSchedule"}
    config = {"kubernetes": {"pod_config": {"spec": {"topologySpreadConstraints": [spread]}}}}
    gang = installation.client.submit(job(gpus="L4:4", num_nodes=3, topology="rack", config=config))
    assert installation.until(gang, state="running").attempts[0].nodes == []
    assert sorted(pod["spec"]["nodeName"] for pod in pods_of(cluster, gang)) == ["b1", "b2", "b3"]


def test_a_job_says_that_its_network_is_slow_until_a_fast_node_comes(installation, cluster):
    cluster.add_node("slow")
    installation.start_worker(cluster)
    client = installation.client
    spec = {"run": FOR_EVER, "resources": {"accelerators": "L4:4", "network_tier": "best"}}
    slow, waiting = client.submit(spec), client.submit(spec)
    timeline = installation.until(slow, state="running").timeline
    assert ["TCP" in each.message for each in timeline if each.reason == "SlowNetwork"] == [True]
    installation.until(waiting, reason="GpusBusy")

    add_node_with(cluster, "fast", {EFA: "4"}, gpu="NVIDIA-L4", gpus=4)
    status = installation.until(waiting, state="running")
    assert status.attempts[0].network == "eks"
    assert "SlowNetwork" not in {each.reason for each in status.timeline}
    [pod] = pods_of(cluster, waiting)
    assert pod["spec"]["containers"][0]["resources"]["limits"][EFA] == "4"


def test_a_job_takes_every_host_of_one_tpu_slice(installation, cluster):
    for pool, hosts in (("broken", 3), ("whole", 4)):
        labels = {"accelerator": "tpu-v6e-slice", "topology": "4x4"}
        labels = {f"cloud.google.com/gke-tpu-{key}": value for key, value in labels.items()}
        labels["cloud.google.com/gke-nodepool"] = pool
        taints = [{"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}]
        for n in range(hosts):
            add_node_with(
                cluster, f"{pool}{n}", {"google.com/tpu": "4"}, labels=labels, taints=taints
            )
    installation.start_worker(cluster)
    client, run = installation.client, 'echo "$TPU_WORKER_ID $TPU_WORKER_HOSTNAMES"'
    for asked in (job(run, "tpu-v6e-16"), job(run, "tpu-v6e-slice-multihost:4", num_nodes=4)):
        done = client.wait(client.submit(asked).id, 60)
        assert client.status(done.id).attempts[0].nodes == [f"whole{n}" for n in range(4)]
        [line] = eventually(lambda id=done.id: list(client.logs(id, rank=2)))
        rank, hosts = line.text.split()
        assert (done.state, rank, len(hosts.split(","))) == ("succeeded", "2", 4)
    [part] = client.fit(job(run, "tpu-v6e-slice-multihost:4", num_nodes=2))
    assert part.fit == "never" and "slices have 4" in part.message
    assert "num_nodes must be 4" in client.fit(job(run, "tpu-v6e-16", num_nodes=2))[0].message
