"""One job must never stop a worker."""

from copy import deepcopy

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.model.job import JobSpec
from broker.model.options import options_of
from tests.support.placement import capacity_of, node
from workers.config.context import ContextConfig, ContextSettings
from workers.config.policy import Policy
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused, validated_pod
from workers.placement.fit import check_fit
from workers.placement.requirements import requirements_of

POD = yaml.safe_load("""
metadata: {labels: {a: b}, annotations: {a: b}, finalizers: [a]}
spec:
  nodeName: n
  nodeSelector: {a: b}
  tolerations: [{key: a}]
  overhead: {cpu: 1}
  securityContext: {capabilities: {add: [A]}}
  topologySpreadConstraints: [{maxSkew: 1}]
  volumes: [{name: v, hostPath: {path: /}, projected: {sources: [{secret: {name: s}}]}}]
  initContainers: [{name: i, image: i, resources: {requests: {memory: 1}}}]
  containers:
    - env: [{name: A, value: b}]
      ports: [{containerPort: 1}]
      volumeMounts: [{name: v, mountPath: /v}]
      resources: {requests: {cpu: 1}, limits: {memory: 1G}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}]
""")
GRANTS = Policy.model_fields.keys() - {"hook", "max_scratch", "max_grace_period"}
ANYTHING_GOES = Policy(**dict.fromkeys(GRANTS, True))
SITE = ContextConfig("broker", "east", "default", "image", ContextSettings(), ANYTHING_GOES)
WORDS = st.sampled_from(["name", "main", "cpu", "key", "", "1e400", "-1"]) | st.text(max_size=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


def places(value, path=()):
    if len(path) > 1:
        yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.sampled_from(list(places(POD))), JSON, st.integers(1, 2))
def test_any_value_anywhere_gives_a_pod_or_a_refusal(path, value, nodes):
    inner = pod_config = deepcopy(POD)
    for step in path[:-1]:
        inner = inner[step]
    inner[path[-1]] = value
    config = {"kubernetes": {"pod_config": pod_config}}
    spec = JobSpec(run="true", num_nodes=nodes, resources={"accelerators": "L4"}, config=config)
    inputs = PodInputs(SITE, "ada", spec, options_of(spec.resources)[0])
    try:
        draft = validated_pod(inputs)
    except PodRefused as refusal:
        reason = refusal.reason
    else:
        reason = None
        capacity = capacity_of(node("n", "NVIDIA-L4", labels={"a": "b"}))
        demand = requirements_of(draft["spec"], inputs.option.accelerator)
        slots = capacity.place(demand, nodes)
        assert (check_fit(capacity, demand, nodes).fit == "now") == bool(slots)
        # What passed the vetting is not refused after it was claimed.
        assert final_pod(inputs, None, "n")["spec"]["restartPolicy"] == "Never"
    assert reason in (None, "InvalidPod")
