"""An admission webhook on loopback, for what other software in a cluster does to pods."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.clusters import PODS
from tests.support.placement import container
from tests.support.waiting import eventually

WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Review(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        name = request["object"]["metadata"].get("annotations", {}).get("broker/name")
        self.server.heard = True
        rules = self.server.rules
        answer = rules[name]() if name in rules else rules.get("*", lambda _: [])(request["object"])
        if isinstance(answer, dict):
            response = {"allowed": False, "status": answer}
        else:
            patch = base64.b64encode(json.dumps(answer).encode()).decode()
            response = {"allowed": True, "patchType": "JSONPatch", "patch": patch}
        body = json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def admission(cluster):
    """By job name, a function that returns a JSON patch for its pod, or a refusal's status.

    The one under `*` is for all other pods, and is given the pod.
    """
    plane, tls = cluster.plane, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.folder / "server.crt", plane.folder / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Review) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.rules, server.heard = {}, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        creations = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
        webhook = {
            "name": "pods.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "rules": [creations | {"resources": ["pods"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(plane.authority.read_bytes()).decode(),
            },
        }
        cluster.create(WEBHOOKS, {"metadata": {"name": "test"}, "webhooks": [webhook]})
        probe = {"metadata": {"generateName": "probe-"}, "spec": {"containers": [container()]}}
        try:
            eventually(lambda: cluster.create(PODS, probe) and server.heard)
            cluster.delete(PODS)
            yield server.rules
        finally:
            cluster.delete(f"{WEBHOOKS}/test")
            server.shutdown()
