"""From `broker submit` to a pod, and what the job's script finds there."""

import json
import sys

import redis

from tests.support.jobs import Gate, job, no_pod_is_left, pod_of, types_of
from tests.support.waiting import eventually

JOB_KEYS = {"name", "owner", "key", "group", "state", "reason", "message", "context", "attempt"}
JOB_KEYS |= {"exit_code", "result", "stale"}


def reporting(*names):
    """A script whose result is the values of these variables."""
    program = f"import json, os; print(json.dumps([os.environ.get(n) for n in {list(names)}]))"
    return f'{sys.executable} -c "{program}" > "$BROKER_RESULT"'


def test_a_job_goes_from_a_file_to_a_pod_and_its_events_come_back(installation, cluster, tmp_path):
    cluster.add_node("gpu-1")
    installation.start_worker(cluster)
    client, gate = installation.client, Gate(tmp_path / "gate")
    variables = reporting(
        "BROKER_JOB_ID", "BROKER_ATTEMPT", "BROKER_CONTEXT", "RANK", "SKYPILOT_NODE_RANK",
        "SKYPILOT_NUM_GPUS_PER_NODE", "LR",
    )  # fmt: skip
    file = tmp_path / "job.json"
    spec = job(f"{gate.script}; {variables}", "L4:2", name="train", envs={"LR": "1.10"})
    file.write_text(json.dumps(spec))

    with redis.Redis.from_url(installation.redis_url) as store, store.pubsub() as channel:
        channel.subscribe(f"{installation.prefix}:results")
        assert channel.get_message(timeout=10)["type"] == "subscribe"
        submitted = installation.run("submit", "--json", file)
        assert submitted.returncode == 0, submitted.stderr
        printed = json.loads(submitted.stdout)
        assert JOB_KEYS | {"id", "params"} <= printed.keys()
        running = installation.until(client.status(printed["id"]), state="running")
        pod = pod_of(cluster, running)
        gate.open()
        done = client.wait(running.id, 30)
        stream = store.xrange(f"{installation.prefix}:events")
        stored = [fields[b"event"] for _, fields in stream if done.id.encode() in fields[b"event"]]
        published = []
        while stored[-1] not in published:
            published.append(channel.get_message(timeout=10)["data"])

    assert (done.state, done.exit_code, done.context, done.attempt) == ("succeeded", 0, "east", 1)
    assert done.result == [done.id, "1", "east", "0", "0", "2", "1.10"]
    assert [each for each in published if done.id.encode() in each] == stored
    assert all(json.loads(fields[b"event"])["id"] == key.decode() for key, fields in stream)
    events = [json.loads(each) for each in stored]
    assert [each["seq"] for each in events] == list(range(1, len(events) + 1))
    assert all(JOB_KEYS | {"version", "time", "type", "job_id"} <= each.keys() for each in events)
    assert events[-1]["result"] == done.result
    assert types_of(client, done) == ["job.queued", "job.starting", "job.running", "job.succeeded"]

    assert pod["metadata"]["labels"]["broker/install"] == installation.prefix
    assert pod["metadata"]["finalizers"] == ["broker/outcome"]
    assert pod["spec"]["automountServiceAccountToken"] is False
    [main] = pod["spec"]["containers"]
    assert (main["name"], main["resources"]["limits"]["nvidia.com/gpu"]) == ("main", "2")
    [required] = pod["spec"]["affinity"]["nodeAffinity"].values()
    pin = {"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}
    assert required["nodeSelectorTerms"] == [{"matchFields": [pin]}]
    no_pod_is_left(cluster)


def test_scripts_results_and_text(installation, cluster):
    cluster.add_node("cpu-1", gpu=None, cpus=64)
    installation.start_worker(cluster)
    texts = ["$(A)", "$$", "$$(A)", "$A `id`", '"it\'s" \\ {{ 1 }}', "🚀 é\n\ttwo", ""]
    envs = {f"T{n}": text for n, text in enumerate(texts)}
    echo = "import json, os, sys; json.dump(sys.argv[1:], open(os.environ['BROKER_RESULT'], 'w'))"
    out = '> "$BROKER_RESULT"'
    fine, deep = ("succeeded", 0), "[" * 900 + "]" * 900
    cases = {
        "exit 3": (job(f"echo 7 {out}; exit 3"), ("failed", 3, 7)),
        "setup fails": (job(f"echo 1 {out}", setup="exit 5"), ("failed", 5, None)),
        "no set -e": (job(f"false\necho 1 {out}", setup="false\ntrue"), (*fine, 1)),
        "fresh shell": (
            job(f"echo [${{X:-0}},$(cat f)] {out}", setup="export X=1; echo 2 > f; cd /"),
            (*fine, [0, 2]),
        ),
        "bash": (job(f"a=(4 5); echo ${{a[1]}} {out} # a comment"), (*fine, 5)),
        "own 143": (job("exit 143"), ("failed", 143, None)),
        "variables": (job(reporting(*envs), envs={"A": "no", **envs}), (*fine, texts)),
        "arguments": (
            job(None, command=[sys.executable, "-c", echo, *texts], envs={"A": "no"}),
            (*fine, texts),
        ),
        "script": (job(f"""echo '"$(A) $$"' {out}""", envs={"A": "no"}), (*fine, "$(A) $$")),
        "no GPU": (job(reporting("NVIDIA_VISIBLE_DEVICES")), (*fine, ["void"])),
        "not JSON": (job(f"echo hello {out}"), (*fine, None)),
        "too deep": (job(f"echo '{deep}' {out}"), (*fine, None)),
        "empties": (job(f"""echo '[[], {{}}, null]' {out}"""), (*fine, [[], {}, None])),
        **{name: (job("true"), (*fine, None)) for name in ("x" * 69 + "a", "x" * 69 + "b")},
        **{name: (job("true"), (*fine, None)) for name in ("🚀", '-A_b/"c" $(A).')},
    }
    client = installation.client
    sent = client.submit_many({**spec, "name": name} for name, (spec, _) in cases.items())
    missing = client.submit(job(None, command=["/no/such/program"]))
    ended = {each.name: each for each in client.wait_many([each.id for each in sent], 60)}

    got = {name: (each.state, each.exit_code, each.result) for name, each in ended.items()}
    assert got == {name: wanted for name, (_, wanted) in cases.items()}
    assert {each.attempt for each in ended.values()} == {1}
    assert "$BROKER_RESULT" in ended["not JSON"].message
    assert client.wait(missing.id, 30).reason == "StartError"
    no_pod_is_left(cluster)


def test_a_secret_reaches_its_owners_jobs_alone(installation, cluster, tmp_path):
    cluster.add_node("cpu-1", gpu=None)
    worker = installation.start_worker(cluster)
    ada, bob, gate = installation.client, installation.client_of("bob"), Gate(tmp_path / "gate")
    value = "hunter2-$(A)"
    created = installation.run("secret", "create", "hf", "--kind", "env", "--inline", f"T={value}")
    assert created.returncode == 0, created.stderr
    hers = ada.submit(job(f'{gate.script}; echo ${{#T}} > "$BROKER_RESULT"', envs={"U": "$(T)"}))
    his = bob.submit(job(reporting("T")))
    pod = pod_of(cluster, hers)
    gate.open()

    assert ada.wait(hers.id, 30).result == len(value)
    assert bob.wait(his.id, 30).result == [None]
    [variable] = [each for each in pod["spec"]["containers"][0]["env"] if each["name"] == "T"]
    assert variable["valueFrom"]["secretKeyRef"]["key"] == "T"
    assert "hunter2" not in json.dumps(pod) + worker.log + repr(list(ada.events()))

    for key in "ABC":
        ada.create_secret("hf", {key: "new"})
        after = ada.submit(job(reporting(key, "T")))
        assert ada.wait(after.id, 30).result == ["new", None]
    eventually(lambda: not cluster.pods())
