"""What job files and the worker config make of a pod."""

import asyncio

import pytest

from broker.errors import InvalidInput
from broker.store.secret_refs import SecretRef
from tests.support.checkout import blocks
from tests.support.placement import capacity_of, node
from tests.support.pod_config import admin, main, own
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, validated_pod
from workers.placement.placing import ClusterState, place_job
from workers.scheduler.lines import shape_of

FILE = """
policy: {secrets: true}
kubernetes:
  custom_metadata: {labels: {a: file, b: file, c: file}}
  pod_config:
    spec:
      hostname: file
      subdomain: file
      tolerations: [{key: file}]
      imagePullSecrets: [{name: file}]
      volumes: [{name: v, emptyDir: {}}, {name: w, nfs: {server: s, path: /file}}]
      initContainers: [{name: first, image: file, args: [file]}]
      containers:
        - args: [file]
          env: [{name: A, value: 1.10}, {name: B, value: file}]
          ports: [{containerPort: 80, name: file}]
          volumeMounts: [{name: v, mountPath: /v}]
  context_configs:
    east:
      custom_metadata: {labels: {b: context, c: context}}
      pod_config:
        spec:
          hostname: 007
          tolerations: [{key: context}]
          volumes: [{name: w, nfs: {path: /context}}]
          containers: [{name: side, image: context}]
"""
JOB = """
resources: {labels: {d: true}}
config:
  kubernetes:
    custom_metadata: {labels: {c: job}}
    pod_config:
      spec:
        subdomain: null
        enableServiceLinks: true
        tolerations: [{key: job}]
        imagePullSecrets: [{name: job}]
        volumes: [{name: v, configMap: {name: m, defaultMode: 0644}}]
        initContainers: [{name: first, args: [1]}, {name: second, image: job}]
        containers:
          - name: ray-node
            args: [true]
            env: [{name: B, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
            ports: [{containerPort: 80, name: job}, {containerPort: 81}]
            volumeMounts: [{name: w, mountPath: /v}, {name: w, mountPath: /w}]
"""


def variables(pod):
    return {e["name"]: e.get("value", "reference") for e in pod["spec"]["containers"][0]["env"]}


def shape(inputs):
    return asyncio.run(shape_of(inputs.config, inputs.owner, inputs.spec))


def test_each_merge_rule_across_file_context_and_job(inputs):
    pod = validated_pod(inputs(JOB, FILE))
    made = pod["spec"]
    first, side = made["containers"]
    assert pod["metadata"]["labels"] == {"a": "file", "b": "context", "c": "job", "d": "true"}
    assert (made["hostname"], made["enableServiceLinks"]) == ("007", True)
    assert "subdomain" not in made
    assert [each["key"] for each in made["tolerations"]] == ["file", "context", "job"]
    assert made["imagePullSecrets"] == [{"name": "job"}]
    assert made["volumes"] == [
        {"name": "v", "configMap": {"name": "m", "defaultMode": 0o644}},
        {"name": "w", "nfs": {"server": "s", "path": "/context"}},
    ]
    assert made["initContainers"] == [
        {"name": "first", "image": "file", "args": ["1"]},
        {"name": "second", "image": "job"},
    ]
    assert (first["name"], first["args"], side["name"]) == ("main", ["true"], "side")
    assert first["ports"] == [{"containerPort": 80, "name": "job"}, {"containerPort": 81}]
    assert first["volumeMounts"] == [{"name": "w", "mountPath": path} for path in ("/v", "/w")]
    assert (variables(pod)["A"], variables(pod)["B"]) == ("1.10", "reference")


def test_the_inputs_of_variables(inputs):
    names = ("NUM_NODES", "SKYPILOT_USER", "SKYPILOT_TASK_ID")
    env = ", ".join(f"{{name: {name}, value: pod}}" for name in names)
    secret = SecretRef("s", "east", 1, "env", names[1:])
    job = main(f"env: [{env}]") + "envs: {SKYPILOT_TASK_ID: $(job)}"
    found = variables(validated_pod(inputs(job, secrets=[secret])))
    assert [found[name] for name in ("RANK", *names)] == ["0", "pod", "reference", "$$(job)"]


def test_the_administrators_pull_secrets_leave_the_owners(inputs):
    secret = SecretRef("hub", "east", 1, "registry", (".dockerconfigjson",))
    pod = validated_pod(inputs("", admin("imagePullSecrets: [{name: all}]"), [secret]))
    assert [each["name"][:3] for each in pod["spec"]["imagePullSecrets"]] == ["all", "bro"]


def test_the_fit_check_sees_a_sidecar(inputs):
    ground = ClusterState(capacity_of(node("n", cpus=4)))
    sidecar = admin("containers: [{name: s, image: i, resources: {requests: {cpu: 3}}}]")
    assert shape(inputs("resources: {cpus: 2}")).fit(ground, (), None).fit == "now"
    assert shape(inputs("resources: {cpus: 2}", sidecar)).fit(ground, (), None).fit == "never"


@pytest.mark.parametrize(
    ("job", "sizes"),
    [
        ("", []),
        ("shm_size: 2Gi", [2**31]),
        ("resources: {accelerators: L4, memory: 64}", [32 * 10**9]),
        ("resources: {accelerators: L4, memory: 1}", [2**30]),
    ],
)
def test_shm_size(inputs, job, sizes):
    volumes = validated_pod(inputs(job))["spec"].get("volumes", ())
    assert [int(each["emptyDir"]["sizeLimit"]) for each in volumes] == sizes


@pytest.mark.parametrize(
    ("job", "workers", "pinned"),
    [
        ("resources: {labels: {team: a}}", "", True),
        ("resources: {labels: {kueue.x-k8s.io/queue-name: q}}", "", False),
        (own("kueue: {local_queue_name: q}"), "", False),
        ("", "kubernetes: {kueue: {local_queue_name: q}}", False),
    ],
)
def test_a_kueue_queue_unpins(inputs, job, workers, pinned):
    candidates = shape(inputs(job, workers)).candidates
    assert place_job(ClusterState(capacity_of(node("n"))), candidates, 1).pinned == pinned


def test_a_wrong_type_is_named(inputs):
    with pytest.raises(PodRefused, match=r"spec.containers\[0\].env: must be a list"):
        validated_pod(inputs(main("env: {A: b}")))


def test_the_manuals_examples(inputs, tmp_path):
    [job] = blocks("docs/reference/job-file.md#Changing the pod", "yaml")
    [template] = blocks("docs/operate/pods.md", "jinja")
    workers = "".join(blocks("docs/operate/pods.md", "yaml")[:2])  # the policy and the template
    (tmp_path / "pod.yaml.j2").write_text(template)
    made = inputs(job + 'envs: {A: "a\\x85\\x7f: {{ b }}"}', workers)
    pod = final_pod(made, None, "n")
    assert (pod["spec"]["dnsPolicy"], pod["metadata"]["labels"]["team"]) == ("Default", "vision")
    assert variables(pod)["A"] == "a\x85\x7f: {{ b }}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "t.j2: No such file"),
        ("a: 1\n{% if %}", "t.j2:2: Expected an expression"),
        ("a: 1\nb: {{ imgae | tojson }}", "t.j2:2: 'imgae' is undefined"),
        ('{\n"a": }', "line 2 of its output is not JSON"),
        ("a: 1\n b: 2", "line 2 of its output is not valid YAML"),
        ("", "its output is not a pod"),
        ('{"spec": {"containers": []}}', "no container named main"),
    ],
)
def test_a_broken_template_is_found_at_the_start(inputs, tmp_path, template, cause):
    if template is not None:
        (tmp_path / "t.j2").write_text(template)
    with pytest.raises(InvalidInput, match=f"workers.yaml:2: kubernetes.pod_template: .*{cause}"):
        inputs("", "kubernetes:\n  pod_template: t.j2")


@pytest.mark.parametrize(
    ("workers", "message"),
    [
        ("policy:\n  hook: no_such_module:f", "2: policy.hook: cannot load"),
        ("policy:\n  hook: os:sep", "2: policy.hook: os:sep is not a function"),
        ("kubernetes:\n pod_config:\n  spec:\n   volumes: 3", "4: .*volumes: must be a list"),
        (admin("containers: [{name: s}]"), "1: kubernetes.pod_config: .* s has no image"),
        (
            "kubernetes:\n context_configs:\n  west:\n   pod_config: {spec: {overhead: {cpu: x}}}",
            "4: kubernetes.context_configs.west.pod_config: ",
        ),
    ],
)
def test_other_mistakes_are_found_at_the_start(inputs, workers, message):
    with pytest.raises(InvalidInput, match=f"workers.yaml:{message}"):
        inputs("", workers)
