"""The real rclone, with a bucket's script and variables, against one mock of every server.

The mock is also the proxy for every host, so no request can leave loopback.
"""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.requirements import require_programs
from workers.manifests import templating
from workers.manifests.policy import validated_pod

LATER = "2100-01-01T00:00:00Z"
ANSWERS = {
    "/agent": json.dumps(
        {"AccessKeyId": "of-agent", "SecretAccessKey": "s", "Token": "t", "Expiration": LATER}
    ),
    "/sts": "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
    "<AccessKeyId>of-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t"
    f"</SessionToken><Expiration>{LATER}</Expiration></Credentials>"
    "</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
    "/computeMetadata": '{"access_token": "of-pod", "expires_in": 3600, "token_type": "Bearer"}',
    "/storage": "{}",
}
EMPTY_BUCKET = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
PROFILES = """
[default]
aws_access_key_id = of-default
aws_secret_access_key = s
[profile {name}]
aws_access_key_id = of-{name}
aws_secret_access_key = s
endpoint_url = {endpoint}
s3 =
    addressing_style = {style}
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        host = self.headers["Host"].partition(":")[0]
        self.server.seen.append((host + path.rstrip("/"), self.headers.get("Authorization", "")))
        body = next((text for at, text in ANSWERS.items() if path.startswith(at)), EMPTY_BUCKET)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def container(inputs, tmp_path):
    """Runs lines after the script that a bucket's container starts with."""

    def run(lines, url, envs=None, data=None, **injected):
        job = yaml.safe_dump({"file_mounts": {"/b": url}, "envs": envs or {}})
        workers = yaml.safe_dump({"kubernetes": {"data": data or {}}})
        [copier] = validated_pod(inputs(job, workers))["spec"]["initContainers"]
        env = {each["name"]: each["value"] for each in copier["env"]} | {"PATH": os.defpath}
        env |= dict.fromkeys(("BROKER_WORK", "BROKER_KEYS", "HOME"), str(tmp_path))
        env |= {"BROKER_COMPLAINT": str(tmp_path / "complaint"), **injected}
        argv = ["sh", "-c", f"{templating.script('bucket-access.sh')}\n{lines}"]
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def reach(container, mock):
    """Lists a bucket, and returns where the requests went and how the last one was signed."""
    [rclone] = require_programs("rclone")
    own = {
        "PATH": f"{rclone.parent}:{os.defpath}",
        "GCE_METADATA_HOST": urlsplit(mock.url).netloc,
        "RCLONE_GCS_ENDPOINT": f"{mock.url}/storage/v1/",
        "AWS_ENDPOINT_URL_STS": f"{mock.url}/sts",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{mock.url}/node",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), mock.url),
    }

    def run(*arguments, **options):
        mock.seen.clear()
        ran = container("reach", *arguments, **own, **options)
        assert ran.returncode == 0, ran.stderr
        return [place for place, _ in mock.seen], mock.seen[-1][1]

    return run


@pytest.mark.parametrize(
    ("scheme", "style", "place"),
    [
        ("r2", "auto", "localhost/data"),
        ("nebius", "auto", "localhost/data"),
        ("nebius", "virtual", "data.localhost"),
        ("cw", "auto", "data.localhost"),
    ],
)
def test_a_scheme_has_a_profile_of_its_own(reach, mock, tmp_path, scheme, style, place):
    (tmp_path / "config").write_text(PROFILES.format(name=scheme, endpoint=mock.url, style=style))
    for_s3 = {"AWS_ACCESS_KEY_ID": "of-aws", "AWS_ENDPOINT_URL": f"{mock.url}/other"}
    places, signature = reach(f"{scheme}://data", for_s3)
    assert places == [place]
    assert f"Credential=of-{scheme}/" in signature


def test_each_way_to_ask_for_virtual_hosted_addresses(reach, mock, tmp_path):
    site = {"s3_endpoint": mock.url, "s3_addressing": "virtual"}
    own = {"AWS_ENDPOINT_URL": mock.url}
    assert reach("s3://data", {}, site)[0] == ["data.localhost"]
    assert reach("s3://data", own, site)[0] == ["localhost/data"]
    assert reach("s3://data", own | {"AWS_S3_ADDRESSING_STYLE": "virtual"})[0] == ["data.localhost"]
    (tmp_path / "config").write_text(
        PROFILES.format(name="lab", endpoint=mock.url, style="virtual")
    )
    assert reach("s3://data", {"AWS_PROFILE": "lab"})[0] == ["data.localhost"]


@pytest.mark.parametrize(
    ("url", "envs", "said"),
    [
        ("cw://b", {}, "https://cwobject.com false"),
        ("s3://b", {"AWS_ENDPOINT_URL": "http://cwlota.com"}, "http://cwlota.com false"),
        ("nebius://b", {}, "https://storage.eu-north1.nebius.cloud"),
        ("nebius://b", {"AWS_REGION": "us-central1"}, "https://storage.us-central1.nebius.cloud"),
        ("r2://b", {}, "r2://b: R2 has an endpoint for each account"),
    ],
)
def test_a_scheme_never_falls_back_on_aws_or_the_sites_store(container, url, envs, said):
    """rclone is not run."""
    show = 'use_s3; echo "$RCLONE_S3_ENDPOINT $RCLONE_S3_FORCE_PATH_STYLE"'
    ran = container(show, url, envs, {"s3_endpoint": "http://localhost"})
    assert (ran.stdout + ran.stderr).startswith(said)


def test_the_pods_role_is_used_if_it_is_allowed_and_the_job_has_no_keys(reach, mock, tmp_path):
    (token := tmp_path / "token").write_text("proof")
    irsa = {"AWS_ROLE_ARN": "arn:aws:iam::1:role/r", "AWS_WEB_IDENTITY_TOKEN_FILE": str(token)}
    agent = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{mock.url}/agent"}
    envs = {"AWS_ENDPOINT_URL": mock.url, "AWS_REGION": "us-east-1"}
    keys = {"AWS_ACCESS_KEY_ID": "of-job", "AWS_SECRET_ACCESS_KEY": "s"}
    allowed = {"pod_identity": True}

    places, signature = reach("s3://data", envs, allowed, **irsa)
    assert places == ["localhost/sts", "localhost/data"]
    assert "Credential=of-role/" in signature
    assert "Credential=of-agent/" in reach("s3://data", envs, allowed, **agent)[1]
    assert "Credential=of-job/" in reach("s3://data", envs | keys, allowed, **irsa)[1]
    anonymous = (["localhost/data"], "")
    assert reach("s3://data", envs, **irsa) == anonymous
    assert reach("s3://data", envs, allowed) == anonymous
    assert reach("s3://data", envs | irsa | agent, allowed) == anonymous


def test_a_job_cannot_choose_where_the_pods_token_goes(container):
    """rclone is not run."""

    def run(envs):
        token = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
        return container("use_s3; env", "s3://b", envs, {"pod_identity": True}, **token)

    assert "\nAWS_ENDPOINT_URL" not in "\n" + run({"AWS_ENDPOINT_URL": "http://localhost"}).stdout
    assert run({"AWS_REGION": "a/b"}).stderr == "s3://b: the region is not valid\n"


def test_the_pods_identity_on_gke(reach):
    assert reach("gs://data", {}, {"pod_identity": True})[1] == "Bearer of-pod"
    assert reach("gs://data") == (["localhost/storage/v1/b/data/o"], "")
