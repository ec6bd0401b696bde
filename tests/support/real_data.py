"""Volumes and buckets on the real node, and jobs that use them."""

import os

from tests.support.s3 import ENDPOINT, PASSWORD
from tests.support.waiting import eventually

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
KEYS = {"AWS_ACCESS_KEY_ID": "ada", "AWS_SECRET_ACCESS_KEY": PASSWORD}
AS_USER = {"kubernetes": {"pod_config": {"spec": {"securityContext": {"runAsUser": 1000}}}}}
ODD = "it's $(HOME) a"


def start(installation, real_node, **data):
    data |= {"rclone_image": os.environ["REAL_NODE_RCLONE"], "s3_endpoint": ENDPOINT}
    settings = {
        "default_image": real_node.image,
        "kubernetes": {"data": {"cpus": 0.01} | data | {"memory": "100Mi"}},
        "policy": {"fuse": ["s3://data", "s3://absent"]},
    }
    installation.start_worker(real_node, settings=settings)


def send(client, **jobs):
    small = {"resources": {"cpus": 0.01, "memory": "100Mi"}, "secrets": []}
    return dict(zip(jobs, client.submit_many(small | job for job in jobs.values()), strict=True))


def endings(client, sent):
    return dict(zip(sent, client.wait_many([job.id for job in sent.values()], 150), strict=True))


def disk_on(real_node, name, folder):
    folder.mkdir()
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
    disk = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
    real_node.create("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec | disk})
    return spec


def claim_on(real_node, name, folder):
    spec = disk_on(real_node, name, folder) | {"resources": {"requests": {"storage": "1Gi"}}}
    real_node.create(CLAIMS, {"metadata": {"name": name}, "spec": spec})
    eventually(lambda: real_node.get(f"{CLAIMS}/{name}")["status"]["phase"] == "Bound")
