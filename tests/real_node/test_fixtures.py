"""If these fail, the fault is in the machine or the fixtures rather than in the broker."""

import redis

from tests.support.clusters import PODS, RealNode
from tests.support.waiting import eventually


def test_the_image_runs_without_a_pull(real_node: RealNode) -> None:
    main = {"name": "main", "image": real_node.image, "command": ["python3", "-c", "print(6 * 7)"]}
    spec = {"restartPolicy": "Never", "containers": [main]}
    real_node.create(PODS, {"metadata": {"name": "plain"}, "spec": spec})
    eventually(lambda: real_node.get(f"{PODS}/plain")["status"]["phase"] == "Succeeded", 60)
    assert real_node.get(f"{PODS}/plain")["spec"]["nodeName"] == real_node.node
    assert real_node.get(f"{PODS}/plain/log") == "42\n"


def test_redis_answers_inside(redis_url: str) -> None:
    assert redis.Redis.from_url(redis_url).ping()
