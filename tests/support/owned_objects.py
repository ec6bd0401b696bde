"""What jobs have in a cluster beside their pods."""

import redis

from broker.store.keys import Keys
from tests.support.waiting import eventually

SERVICES = "/api/v1/namespaces/default/services"
INGRESSES = "/apis/networking.k8s.io/v1/namespaces/default/ingresses"
SECRETS = "/api/v1/namespaces/default/secrets"


def objects_of(cluster, collection, job=None):
    selector = f"broker/job={job.id}" if job else "broker/job"
    return cluster.get(collection, labelSelector=selector)["items"]


def nothing_is_left(installation, cluster):
    for collection in (SERVICES, INGRESSES, SECRETS):
        eventually(lambda collection=collection: not objects_of(cluster, collection))
    with redis.from_url(installation.redis_url) as store:
        eventually(lambda: not store.exists(Keys(installation.prefix).owned_objects(cluster.name)))
