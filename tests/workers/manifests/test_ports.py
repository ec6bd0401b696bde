"""The objects and their addresses, the settings, and the manual's examples."""

import pytest
import yaml

from broker import InvalidInput, JobSpec
from broker.model.options import options_of
from tests.support.checkout import blocks
from workers.admin.config_file import read_settings
from workers.config.context import ContextConfig
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused
from workers.manifests.ports import endpoints_of, exposing

[PORTS_JOB] = blocks("docs/jobs/access.md#Exposing ports", "yaml")
[WORKERS_FILE] = blocks("docs/operate/pods.md#How ports are exposed", "yaml")


def inputs_of(tmp_path, text, context="east", **job):
    (tmp_path / "workers.yaml").write_text(text)
    settings, spec = read_settings(str(tmp_path / "workers.yaml")), JobSpec(**job)
    own, metadata = settings.kubernetes.of(context), settings.kubernetes.metadata_of(context)
    site = ContextConfig("ours", context, "ml", "image", own, settings.policy, metadata=metadata)
    return PodInputs(site, "ada", spec, options_of(spec.resources)[0])


def test_with_a_domain_each_port_has_a_host_name(tmp_path):
    service, ingress = exposing(inputs_of(tmp_path, WORKERS_FILE, **yaml.safe_load(PORTS_JOB)))
    hosts = {p: f"{service['metadata']['name']}-{p}.jobs.example.com" for p in (8080, 9000, 9001)}
    assert ingress["spec"]["tls"] == [{"hosts": [*hosts.values()], "secretName": "jobs-wildcard"}]
    assert ingress["spec"]["ingressClassName"] == "traefik"
    assert {each.port: each.address for each in endpoints_of("Ingress", ingress)} == {
        port: f"https://{host}/" for port, host in hosts.items()
    }


def test_a_job_overrides_an_annotation_only_with_a_grant(tmp_path):
    key = "networking.gke.io/load-balancer-type"
    config = {"kubernetes": {"custom_metadata": {"annotations": {key: "External"}}}}
    job = {"resources": {"ports": 80}, "config": config}
    [service] = exposing(inputs_of(tmp_path, WORKERS_FILE, "west", resources={"ports": 80}))
    assert service["metadata"]["annotations"][key] == "Internal"
    with pytest.raises(PodRefused, match="port_annotations"):
        final_pod(inputs_of(tmp_path, WORKERS_FILE, "west", **job), None, None)

    granted = f"{WORKERS_FILE}policy: {{port_annotations: [networking.gke.io/*]}}"
    inputs = inputs_of(tmp_path, granted, "west", **job)
    assert final_pod(inputs, None, None)["spec"]["containers"][0]["ports"] == [
        {"containerPort": 80}
    ]
    assert exposing(inputs)[0]["metadata"]["annotations"][key] == "External"


def test_a_job_without_ports_has_no_objects(tmp_path):
    assert exposing(inputs_of(tmp_path, WORKERS_FILE)) == []


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("ports: nodeport", "kubernetes.ports"),
        ("ingress: {tls_secret: a}", "needs a domain"),
        ("ingress: {domain: 'https://a'}", "small letters"),
        ("service_template: broken.j2", r"service_template: .*broken.j2:1: 'prots' is undefined"),
        ("ingress_template: absent.j2", r"ingress_template: .*absent.j2: No such file"),
    ],
)
def test_a_mistake_in_the_workers_file_is_named(tmp_path, setting, words):
    (tmp_path / "broken.j2").write_text("spec: {{ prots }}")
    with pytest.raises(InvalidInput, match=words):
        inputs_of(tmp_path, f"kubernetes: {{{setting}}}")


def test_the_ssh_examples_make_pods_that_only_refer_to_a_key(tmp_path):
    for text, secrets in zip(blocks("docs/jobs/access.md#SSH", "yaml"), (0, 1), strict=True):
        pod = final_pod(inputs_of(tmp_path, "{}", **yaml.safe_load(text)), None, None)
        [volume] = [each for each in pod["spec"]["volumes"] if each["name"] == "broker-ssh"]
        assert sum("secret" in each for each in volume["projected"]["sources"]) == secrets
