"""Volumes and buckets in a pod, and under policy."""

import asyncio
import os
import subprocess

import pytest

from broker.model.job import shape_fields
from broker.store.secret_refs import SecretRef
from tests.support.pod_config import main, spec
from workers.manifests import templating
from workers.manifests.pod import unplaced_pod
from workers.manifests.policy import PodRefused, validated_pod
from workers.scheduler.lines import shape_of

MOUNT = "file_mounts: {/b: {source: 's3://b/x'}}\n"
FUSE = "policy: {fuse: true}"
GOOGLE = SecretRef("g", "east", 1, "gcs", ("credentials.json",))


def refusal(inputs):
    with pytest.raises(PodRefused) as raised:
        validated_pod(inputs)
    return f"{raised.value.reason} {raised.value}"


def variables(container):
    return {each["name"]: each.get("value") for each in container["env"]}


@pytest.mark.parametrize("workers", ["", "policy: {fuse: ['s3://other']}"])
def test_a_mount_that_is_not_allowed_is_refused_with_the_remedies(inputs, workers):
    words = refusal(inputs(MOUNT, workers))
    assert words.startswith("PolicyRefused policy.fuse does not allow mounting s3://b at /b")
    assert "mode: COPY" in words
    assert "bucket_claims" in words


def test_a_mapped_bucket_needs_no_grant_and_no_rclone(inputs):
    workers = "policy: {claims: false}\nkubernetes: {data: {bucket_claims: {'gs://b': c}}}"
    pod = validated_pod(inputs("file_mounts: {/b: {name: b}}", workers))["spec"]
    assert [each["persistentVolumeClaim"] for each in pod["volumes"]] == [{"claimName": "c"}]
    assert "initContainers" not in pod


@pytest.mark.parametrize(
    ("volume", "rule"),
    [
        ("theirs", "claims"),
        ("{size: 2Gi}", "max_scratch"),
        ("{size: 1Gi, labels: {broker/job: x}}", "broker_labels"),
    ],
)
def test_volumes_are_under_policy(inputs, volume, rule):
    workers = "policy: {claims: [ours], max_scratch: 1Gi}"
    assert validated_pod(inputs("volumes: {/a: ours, /b: {size: 1Gi}}", workers))
    assert f"policy.{rule} does not allow" in refusal(inputs(f"volumes: {{/a: {volume}}}", workers))


def test_no_policy_opens_another_jobs_scratch_space(inputs):
    theirs = inputs("volumes: {/s: {size: 1Gi}}")
    [volume] = validated_pod(theirs)["spec"]["volumes"]
    claim = f"{theirs.pod_name}-{volume['name']}"
    assert "policy.claims does not allow" in refusal(inputs(f"volumes: {{/a: {claim}}}"))


def test_a_key_cannot_be_replaced_once_the_sidecar_has_checked_it(inputs):
    job = "file_mounts: {/b: {source: 'gs://b'}}"
    [sidecar] = validated_pod(inputs(job, FUSE, [GOOGLE]))["spec"]["initContainers"]
    [key] = sidecar["volumeMounts"][1:]
    assert key["mountPath"] == f"{variables(sidecar)['BROKER_KEYS']}/{key['subPath']}"


def test_the_fit_check_counts_rclone(inputs):
    def cpus(job):
        made = inputs(f"resources: {{cpus: 1}}\n{job}", FUSE + "\nkubernetes: {data: {cpus: 2}}")
        spec = type(made.spec)(**shape_fields(made.spec))
        [candidate] = asyncio.run(shape_of(made.config, "ada", spec)).candidates
        return dict(candidate.requirements.requests)["cpu"]

    assert [cpus(job) for job in ("", "file_mounts: {/b: 's3://b'}", MOUNT)] == [1000, 2000, 3000]


@pytest.mark.parametrize(
    "change",
    [
        spec("initContainers: [{name: broker-mount-0, image: mine}]"),
        spec("volumes: [{name: broker-mount-0, emptyDir: {}}]"),
        spec("shareProcessNamespace: true"),
        main("volumeMounts: [{name: broker-mount-0, mountPath: /m}]"),
        main("securityContext: {privileged: true}"),
    ],
)
def test_the_sidecars_privilege_is_not_the_jobs(inputs, change):
    assert validated_pod(inputs(MOUNT, FUSE))
    assert refusal(inputs(MOUNT + change, FUSE))


def test_the_sidecar_gets_only_harmless_variables(inputs):
    job = MOUNT + "envs: {AWS_REGION: r, AWS_CONFIG_FILE: /x, RCLONE_RC: 'true', PATH: /x}"
    [sidecar] = validated_pod(inputs(job, FUSE))["spec"]["initContainers"]
    assert variables(sidecar).keys() & {"AWS_REGION", "AWS_CONFIG_FILE", "RCLONE_RC", "PATH"} == {
        "AWS_REGION"
    }


def test_the_copier_starts_where_root_is_forbidden(inputs):
    job = "file_mounts: {/b: 's3://b'}\n" + spec("securityContext: {runAsNonRoot: true}")
    [copier] = unplaced_pod(inputs(job))["spec"]["initContainers"]
    assert copier["securityContext"]["runAsUser"] > 0


def test_a_bare_name_follows_the_jobs_secrets(inputs):
    def url(secrets):
        pod = validated_pod(inputs("file_mounts: {/b: {name: b, mode: COPY}}", secrets=secrets))
        return variables(pod["spec"]["initContainers"][0])["BROKER_BUCKET"]

    assert (url([]), url([GOOGLE])) == ("s3://b", "gs://b")


@pytest.mark.parametrize("job", [MOUNT, "volumes: {/a: c}"])
def test_a_context_can_refuse_all_data(inputs, job):
    workers = "kubernetes: {data: {refusal: not here}}"
    assert validated_pod(inputs("", workers))
    assert refusal(inputs(job, workers)) == "DataRefused not here"


@pytest.mark.parametrize(
    ("url", "name", "content", "said"),
    [
        ("s3://b", "config", "[default]\ncredential_process = x", "a role, SSO or a program"),
        ("s3://b", "credentials", "[other]\naws_access_key_id = x", "no keys for this profile"),
        ("gs://b", "credentials.json", '{"Credential_Source": {}}', "a service account's key"),
        ("gs://b", "credentials.json", '{"credential\\u005fsource": 1}', "a service account's key"),
        ("gs://b", "credentials.json", '{"type": "service_account"}', "remote :gcs:b, key cred"),
        ("s3://b", "config", "[default]\nregion=r\ns3 =\n  endpoint_url = e # x", "region r at e."),
    ],
)
def test_what_rclone_is_given_of_a_secrets_files(tmp_path, url, name, content, said):
    """rclone itself is not run: there is no GCS here."""
    (tmp_path / name).write_text(content + "\n")
    show = 'echo "remote $remote, key ${GOOGLE_APPLICATION_CREDENTIALS##*/}"'
    show += '; echo "region $RCLONE_S3_REGION at $RCLONE_S3_ENDPOINT."'
    script = f"{templating.script('bucket-access.sh')}\nuse_{url[:2]}\n{show}"
    env = {"PATH": os.defpath, "BROKER_BUCKET": url, "BROKER_KEYS": str(tmp_path)}
    env["BROKER_COMPLAINT"] = str(tmp_path / "complaint")
    ran = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)
    assert said in (ran.stderr if ran.returncode else ran.stdout)
