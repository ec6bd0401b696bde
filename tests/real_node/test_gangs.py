"""Ranks in real containers, each with an address of its own."""

from tests.support.jobs import no_pod_is_left
from tests.support.real_jobs import job, start

# Rank 1 starts a server in the background and is done, as a Ray worker is.
SCRIPT = """
if [ "$SKYPILOT_NODE_RANK" = 1 ]; then
  mkdir /tmp/site && cd /tmp/site && echo "$LOCAL_ADDR $MASTER_ADDR" > hello
  python3 -m http.server 8000 &
else
  sleep 4
  python3 -c '
import json, os, urllib.request
peers = os.environ["SKYPILOT_NODE_IPS"].split("\\n")
said = urllib.request.urlopen(f"http://{peers[1]}:8000/hello", timeout=20).read().decode().split()
json.dump({"peers": peers, "said": said}, open(os.environ["BROKER_RESULT"], "w"))
'
fi
"""


def test_two_ranks_talk_after_one_has_finished(installation, real_node):
    client = start(installation, real_node)
    sent = client.submit(job(SCRIPT) | {"num_nodes": 2})
    done = client.wait(sent.id, 120)

    assert done.state == "succeeded", done.message
    first, second = done.result["peers"]
    assert first != second
    assert done.result["said"] == [second, first]
    no_pod_is_left(real_node)
