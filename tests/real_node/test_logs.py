"""Logs as a real kubelet serves them. It splits long lines, and drops a deleted pod's at once."""

from tests.support.jobs import no_pod_is_left, pod_of
from tests.support.logs import Following, numbers, once_it_says, texts
from tests.support.real_jobs import job, start
from tests.support.waiting import eventually
from workers.logs.lines import MAX_LINE

COUNTER = """exec python3 -uc '
import itertools, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
stop = []
for n in itertools.count(1):
    sys.stdout.write(f"{n}\\n")
    if stop:
        break
    time.sleep(0.002)
sys.stdout.write("last words")
'"""
# The runtime cuts the line inside the value.
TELLER = f"""
python3 -c 'import os; print("x" * {MAX_LINE - 4} + os.environ["TOKEN"] + "y" * 40000)'
echo "$SKYPILOT_NODE_RANK $TOKEN"
sleep 600 & wait
"""
SLOW_TO_STOP = """
trap 'until [ -e /tmp/go ]; do sleep 0.1; done; echo bye; exit' TERM
echo up
sleep 600 & wait
"""


def test_following_masking_and_saving(installation, real_node):
    client = start(installation, real_node)
    client.create_secret("hf", {"TOKEN": "first-token"})
    counter, gang, failing, slow = client.submit_many(
        [
            job(COUNTER),
            job(TELLER) | {"num_nodes": 2},
            job('echo "attempt $BROKER_ATTEMPT" >&2; exit 1') | {"retries": 1},
            job(SLOW_TO_STOP),
        ]
    )
    counting, retrying = Following(client, counter), Following(client, failing)
    for rank in (0, 1):
        told = once_it_says(client, gang, f"{rank} ***", rank=rank)
    assert "".join(told[:-1]) == "x" * (MAX_LINE - 4) + "***" + "y" * 40000
    assert max(map(len, told)) == MAX_LINE
    assert texts(client, gang, tail=1) == ["0 ***", "1 ***"]
    client.create_secret("hf", {"TOKEN": "second-token"})
    counting.until("1001")
    once_it_says(client, slow, "up")
    client.cancel(slow.id)
    eventually(lambda: "deletionTimestamp" in pod_of(real_node, slow)["metadata"])

    assert installation.workers[0].stop() == 0
    start(installation, real_node)
    client.exec(slow.id, ["sh", "-c", "(sleep 0.2; touch /tmp/go) >/dev/null 2>&1 &"])
    counting.until(str(int(texts(client, counter, tail=1)[0]) + 10))
    client.cancel_many([counter.id, gang.id])
    *counted, last = counting.to_the_end()
    assert (counted, last) == (numbers(1, len(counted)), "last words")
    assert retrying.to_the_end() == ["attempt 1", "attempt 2"]

    no_pod_is_left(real_node)
    assert texts(client, counter) == [*counted, "last words"]
    assert texts(client, gang, rank=1) == told
    assert texts(client, slow) == ["up", "bye"]
    assert texts(client, failing, attempt=1) == ["attempt 1"]
    assert client.status(failing.id).last_lines == ["attempt 2"]
