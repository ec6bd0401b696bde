"""Each rule of `policy`, by each route that a job file offers."""

import pytest

from tests.support.pod_config import admin, main, own, spec
from workers.manifests import naming
from workers.manifests.policy import PodRefused, validated_pod

IN_A_CONTAINER = [
    ("privileged", "securityContext: {privileged: true}"),
    ("privileged", "securityContext: {seccompProfile: {type: Unconfined}}"),
    ("capabilities", "securityContext: {capabilities: {add: [SYS_ADMIN]}}"),
    ("host_namespaces", "ports: [{containerPort: 1, hostPort: 1}]"),
    ("secrets", "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"),
    ("secrets", "envFrom: [{secretRef: {name: s}}]"),
    ("raw_accelerators", "resources: {limits: {nvidia.com/gpu: 1}}"),
]
IN_A_VOLUME = [
    ("host_paths", "hostPath: {path: /}"),
    ("secrets", "secret: {secretName: s}"),
    ("secrets", "projected: {sources: [{secret: {name: s}}]}"),
    ("secrets volume_types", "csi: {driver: d, nodePublishSecretRef: {name: s}}"),
    ("secrets volume_types", "azureFile: {secretName: s}"),
    ("service_accounts", "projected: {sources: [{serviceAccountToken: {path: t}}]}"),
]
ROUTES = [
    *[
        (rule, spec(f"{kind}: [{{name: {name}, image: i, {fields}}}]"))
        for rule, fields in IN_A_CONTAINER
        for kind, name in (("containers", "main"), ("containers", "s"), ("initContainers", "s"))
    ],
    *[(rule, spec(f"volumes: [{{name: v, {source}}}]")) for rule, source in IN_A_VOLUME],
    *[("host_namespaces", spec(f"host{each}: true")) for each in ("Network", "PID", "IPC")],
    ("node_name", spec("nodeName: n")),
    ("service_accounts", spec("serviceAccountName: a")),
    ("service_accounts", spec("serviceAccount: a")),
    ("service_accounts", spec("automountServiceAccountToken: null")),
    ("service_accounts", own("remote_identity: SERVICE_ACCOUNT")),
    ("priority_classes", spec("priorityClassName: high")),
    ("secrets", spec("imagePullSecrets: [{name: s}]")),
    ("raw_accelerators", spec("resourceClaims: [{name: gpu}]")),
    ("broker_labels", "resources: {labels: {broker/job: x}}"),
    ("broker_labels", own("custom_metadata: {labels: {broker/owner: ada}}")),
    ("broker_labels", own("custom_metadata: {annotations: {broker/owner: bob}}")),
    ("broker_labels", own("pod_config: {metadata: {annotations: null}}")),
    ("metadata", own("pod_config: {metadata: {finalizers: [a/b]}}")),
]
ADMINISTRATORS = admin("""
  priorityClassName: low,
  volumes: [
    {name: host, hostPath: {path: /data}}, {name: script, configMap: {name: c}},
    {name: keys, secret: {secretName: s, items: [{key: a, path: a}]}},
    {name: token, projected: {sources: [{serviceAccountToken: {path: t}}]}}],
  containers: [
    {volumeMounts: [{name: host, mountPath: /d, readOnly: true}, {name: keys, mountPath: /k}],
     env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}]},
    {name: agent, image: agent, securityContext: {privileged: true},
     volumeMounts: [{name: script, mountPath: /s}, {name: token, mountPath: /t}]}]
  """)


def refused(inputs, rule):
    with pytest.raises(PodRefused, match=f"policy.{rule} does not allow") as refusal:
        validated_pod(inputs)
    assert refusal.value.reason == "PolicyRefused"


@pytest.mark.parametrize(("rules", "job"), ROUTES)
def test_refused_until_granted(inputs, rules, job):
    for rule in rules.split():
        refused(inputs(job), rule)
    grants = ", ".join(f"{rule}: true" for rule in rules.split())
    assert validated_pod(inputs(job, f"policy: {{{grants}}}")) != validated_pod(inputs())


@pytest.mark.parametrize(
    ("rule", "job"),
    [
        ("host_paths", main("volumeMounts: [{mountPath: /d, readOnly: null}]")),
        ("host_paths", main("volumeMounts: [{name: host, mountPath: /again}]")),
        ("host_paths", spec("volumes: [{name: host, hostPath: {path: /}}]")),
        ("secrets", spec("volumes: [{name: keys, secret: {items: null}}]")),
        ("secrets", main("envFrom: [{secretRef: {name: s}}]")),
        ("secrets", main("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: b}}}]")),
        ("service_accounts", main("volumeMounts: [{name: token, mountPath: /t}]")),
        ("privileged", main("securityContext: {privileged: true}")),
        ("privileged", spec("containers: [{name: agent, command: [mine]}]")),
        ("privileged", spec("volumes: [{name: script, configMap: {name: mine}}]")),
        ("privileged", spec("shareProcessNamespace: true")),
        ("priority_classes", spec("priorityClassName: null")),
    ],
)
def test_what_the_administrator_added_is_not_the_jobs_to_reuse(inputs, rule, job):
    assert validated_pod(inputs(main("workingDir: /w"), ADMINISTRATORS))["spec"]["volumes"]
    refused(inputs(job, ADMINISTRATORS), rule)


def test_patterns(inputs):
    policy = "policy: {host_paths: [/data/*], images: [ours/*], secrets: ['*'], claims: false}"
    volume = "volumes: [{name: v, hostPath: {path: %s}}]"
    validated_pod(inputs(spec(volume % "/data/a"), policy))
    validated_pod(inputs("resources: {image_id: 'docker:ours/a'}", policy))
    refused(inputs(spec(volume % "/data/../etc"), policy), "host_paths")
    refused(inputs("resources: {image_id: 'docker:theirs/a'}", policy), "images")
    refused(inputs(spec("initContainers: [{name: i, image: theirs/a}]"), policy), "images")
    claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"
    refused(inputs(spec(claim), policy), "claims")
    for name in (naming.identity_name("broker"), naming.secret_name("broker", "bob", "s")):
        refused(inputs(main(f"envFrom: [{{secretRef: {{name: {name}}}}}]"), policy), "secrets")
