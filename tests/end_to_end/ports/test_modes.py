"""Each mode on a real control plane, where the test plays the cloud's controller."""

import json

from click.testing import CliRunner

from broker.cli import main
from tests.support.jobs import FOR_EVER, Gate, no_pod_is_left, pods_of
from tests.support.owned_objects import INGRESSES, SERVICES, nothing_is_left, objects_of
from tests.support.rbac import token_with, way_to, write_kubeconfig
from tests.support.waiting import eventually
from workers.cluster.permissions import permissions_for
from workers.config.context import ContextConfig, ContextSettings

QUOTAS = "/api/v1/namespaces/default/resourcequotas"


def serving(ports=8080, run=FOR_EVER, **fields):
    return {"run": run, "resources": {"ports": ports}, **fields}


def broker(installation, *words):
    env = installation.environment(HOME=str(installation.folder), XDG_CONFIG_HOME="")
    return CliRunner().invoke(main, words, env=env)


def shows(installation, job, wanted):
    def shown():
        return {each.port: each.address for each in installation.client.status(job.id).endpoints}

    eventually(lambda: shown() == wanted)


def give_address(cluster, collection, manifest, **address):
    status = {"status": {"loadBalancer": {"ingress": [address]}}}
    cluster.patch(f"{collection}/{manifest['metadata']['name']}/status", status)


def with_rights_of(mode, cluster, tmp_path):
    site = ContextConfig("any", "east", "default", "image", ContextSettings(ports=mode))
    token = token_with(cluster, "default", permissions_for(site))
    return write_kubeconfig(tmp_path / mode, {"east": way_to(cluster, token=token)})


def test_podip_shows_the_pods_address_and_ssh_is_refused_in_a_sandbox(installation, cluster):
    installation.start_worker(cluster)
    sent = installation.client.submit(serving([9000, "8000-8001"], ssh=True))

    shows(installation, sent, {port: f"127.0.0.1:{port}" for port in (8000, 8001, 9000)})
    assert "8001  127.0.0.1:8001" in broker(installation, "status", sent.id).stdout
    installation.until(sent, state="running")
    refusal = broker(installation, "ssh", sent.id)
    assert (refusal.exit_code, "sandbox" in refusal.stderr) == (1, True), refusal.stderr
    printed = json.loads(broker(installation, "status", sent.id, "--json").stdout)
    assert printed["endpoints"][2] == {"port": 9000, "address": "127.0.0.1:9000"}
    nothing_is_left(installation, cluster)

    installation.client.cancel(sent.id)
    assert installation.until(sent, state="cancelled").endpoints == []


def test_a_load_balancer_awaits_its_quota_and_leads_to_rank_0(installation, cluster, tmp_path):
    metadata = {"labels": {"team": "ml"}, "annotations": {"cloud.example/internal": "true"}}
    settings = {"kubernetes": {"ports": "loadbalancer", "custom_metadata": metadata}}
    rights = with_rights_of("loadbalancer", cluster, tmp_path)
    hard = {"services.loadbalancers": "1"}
    cluster.create(QUOTAS, {"metadata": {"name": "full"}, "spec": {"hard": hard}})
    cluster.patch(f"{QUOTAS}/full/status", {"status": {"hard": hard, "used": hard}})
    installation.start_worker(rights, settings=settings, ready=["east"])
    own = {"kubernetes": {"custom_metadata": {"annotations": {"note": '"{{ 7 }}'}}}}
    sent = installation.client.submit(serving([1, 65535], num_nodes=2, config=own))

    waiting = installation.until(sent, state="queued", reason="QuotaExceeded")
    assert "services.loadbalancers" in waiting.message
    assert pods_of(cluster, sent) == []
    cluster.delete(f"{QUOTAS}/full")
    attempt = installation.until(sent, state="running").attempt

    shows(installation, sent, {1: None, 65535: None})
    [service] = eventually(
        lambda: [s for s in objects_of(cluster, SERVICES) if "ownerReferences" in s["metadata"]]
    )
    [chosen] = cluster.pods(",".join(f"{k}={v}" for k, v in service["spec"]["selector"].items()))
    assert chosen["metadata"]["labels"]["broker/rank"] == "0"
    assert service["spec"]["selector"]["broker/attempt"] == str(attempt)
    assert service["spec"]["type"] == "LoadBalancer"
    assert service["metadata"]["ownerReferences"][0]["uid"] == chosen["metadata"]["uid"]
    assert service["metadata"]["labels"]["team"] == "ml"
    assert service["metadata"]["annotations"] == metadata["annotations"] | {
        "note": '"{{ 7 }}',
        "broker/owner": "ada",
    }
    give_address(cluster, SERVICES, service, ip="2001:db8::1")
    shows(installation, sent, {1: "[2001:db8::1]:1", 65535: "[2001:db8::1]:65535"})

    installation.client.cancel(sent.id)
    nothing_is_left(installation, cluster)


def test_an_ingress_gives_each_port_a_path(installation, cluster, tmp_path):
    settings = {"kubernetes": {"ports": "ingress"}}
    rights = with_rights_of("ingress", cluster, tmp_path)
    installation.start_worker(rights, settings=settings, ready=["east"])
    gate = Gate(tmp_path / "gate")
    sent = installation.client.submit(serving("8000-8127", gate.script))
    ports = range(8000, 8128)

    shows(installation, sent, dict.fromkeys(ports))
    [service], [ingress] = objects_of(cluster, SERVICES), objects_of(cluster, INGRESSES)
    name = service["metadata"]["name"]
    assert service["spec"]["type"] == "ClusterIP"
    assert ingress["spec"]["rules"][5]["http"]["paths"][0]["backend"] == {
        "service": {"name": name, "port": {"number": 8005}}
    }
    give_address(cluster, INGRESSES, ingress, hostname="lb.example")
    shows(installation, sent, {p: f"http://lb.example/default/{name}/{p}/" for p in ports})
    [rendering] = installation.client.render(serving())
    assert [each["kind"] for each in rendering.manifests] == ["Pod", "Service", "Ingress"]

    gate.open()
    installation.until(sent, state="succeeded")
    nothing_is_left(installation, cluster)


def test_a_refused_ingress_fails_the_job_before_it_runs(installation, cluster, tmp_path):
    (tmp_path / "ingress.j2").write_text("apiVersion: networking.k8s.io/v1\nspec: {rules: []}")
    settings = {"kubernetes": {"ports": "ingress", "ingress_template": "ingress.j2"}}
    installation.start_worker(cluster, settings=settings)
    gate = Gate(tmp_path / "gate")
    public = {"custom_metadata": {"annotations": {"cloud.example/internal": "false"}}}
    refused, forbidden, plain = installation.client.submit_many(
        [
            serving(run=gate.script, retries=3),
            serving(config={"kubernetes": public}),
            {"run": "true", "config": {"kubernetes": public}},
        ]
    )

    done = installation.until(refused, state="failed")
    assert (done.reason, done.attempt) == ("IngressRefused", 1)
    assert "Kubernetes refused the Ingress" in done.message
    assert "`defaultBackend` or `rules` must be specified" in done.message
    message = installation.until(forbidden, state="rejected").message
    assert "policy.port_annotations does not allow cloud.example/internal" in message
    installation.until(plain, state="succeeded")
    nothing_is_left(installation, cluster)
    no_pod_is_left(cluster)
    assert gate.runs == []
    checked = installation.run("check", clusters=[cluster], settings=settings)
    assert checked.returncode == 1
    assert "a test Ingress was refused" in checked.stdout


def test_a_worker_without_the_rights_says_so(installation, cluster, tmp_path):
    rights = with_rights_of("podip", cluster, tmp_path)
    settings = {"kubernetes": {"ports": "loadbalancer"}}
    installation.start_worker(rights, settings=settings, ready=["east"])
    sent, plain = installation.client.submit_many([serving(), {"run": "true"}])

    waiting = installation.until(sent, state="queued", reason="Forbidden")
    assert 'cannot create resource "services"' in waiting.message
    installation.until(plain, state="succeeded")
    installation.client.cancel(sent.id)
    nothing_is_left(installation, cluster)
    checked = installation.run("check", "--json", clusters=[rights], settings=settings)
    assert "create services" in json.loads(checked.stdout.splitlines()[-1])["missing_permissions"]
