"""Earlier versions of nodes, and new nodes, count against `never`."""

import json

from broker.model.accelerator import parse_accelerator
from tests.support.placement import GPU, PRODUCT, node
from workers.placement.capacity import Capacity
from workers.placement.fit import check_fit
from workers.placement.node_history import REMEMBERED_SECONDS, START_UP_SECONDS, NodeHistory
from workers.placement.nodes import NodeInfo
from workers.placement.requirements import requirements_of

LONG_AGO = -10_000
H100 = {PRODUCT: "NVIDIA-H100-80GB-HBM3"}
WANTED = requirements_of({}, parse_accelerator("H100:8"))


def version(labels=H100, gpus=8, taint=None):
    manifest = node("a", labels=labels, has={GPU: str(gpus)})
    return manifest | {
        "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []}
    }


def after(*versions, created=LONG_AGO):
    """Each version is a time and a manifest."""
    capacity, history = Capacity(), NodeHistory()
    for now, manifest in versions:
        capacity.put_node(manifest)
        history.put(NodeInfo.of(manifest), created, now)
    return capacity, history


def fit(capacity, history, count=1):
    return check_fit(capacity, WANTED, count, also=history.earlier()).fit


def test_a_passing_state_counts_for_a_day():
    for passing in (version(labels={}), version(gpus=0), version(gpus=7), version(taint="repair")):
        capacity, history = after((0, version()), (100, passing))
        assert fit(capacity, history) == "later"
        history.expire(100 + REMEMBERED_SECONDS)
        assert fit(capacity, history) == "never"


def test_the_versions_of_one_node_are_one_node():
    capacity, history = after((0, version()), (1, version(H100 | {"a": "1"})), (2, version({})))
    assert (fit(capacity, history), fit(capacity, history, count=2)) == ("later", "never")


def test_many_short_states_do_not_push_out_the_lasting_one():
    steps = [(1000 + n, version({"upgrade": str(n)})) for n in range(20)]
    capacity, history = after((0, version()), *steps)
    assert fit(capacity, history) == "later"
    assert len(history.earlier()) <= 4


def test_nothing_is_kept_of_a_node_that_has_only_gained():
    _, history = after((0, version({}, taint="starting")), (5, version()))
    assert history.earlier() == []


def test_a_successor_reads_what_was_stored_and_what_release_1_stored():
    _, history = after((0, version()), (100, version({})))
    of_release_1 = {"a": {"node": NodeInfo.of(version()).manifest()}}
    for records in (json.loads(json.dumps(history.records("a"))), of_release_1):
        capacity, successor = after((200, version({})))
        successor.load(records, 200)
        assert fit(capacity, successor) == "later"


def test_a_new_node_gets_time_to_start_up():
    def hopeful(manifest, queued=50, now=60):
        history = after((10, manifest), created=10)[1]
        return history.may_fit_once_started(WANTED, 1, queued, now)

    assert hopeful(version(taint="starting"))
    assert hopeful(version(labels={}))
    assert hopeful(version({}, gpus=0), queued=5)
    assert not hopeful(version({}, gpus=0))
    assert not hopeful(version({PRODUCT: "NVIDIA-L4"}, taint="starting"))
    assert not hopeful(version(gpus=4, taint="starting"))
    assert not hopeful(version(taint="starting"), now=10 + START_UP_SECONDS)
