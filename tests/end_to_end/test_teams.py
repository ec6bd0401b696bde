"""Shares by team, and a guarantee that is reclaimed, on the real control plane."""

import json
import shlex
from collections import Counter

from tests.support.jobs import FOR_EVER, job, no_pod_is_left, pods_of
from tests.support.waiting import eventually

TEAMS = {
    "vision": {"members": ["ada", "bob", "cy"]},
    "speech": {"members": ["dee"]},
    "serving": {"members": ["eve"], "guaranteed": {"L4": 3}},
}
NODES = ("one", "two")


def test_teams_share_evenly_and_a_guarantee_is_reclaimed(installation, cluster, tmp_path):
    for name in NODES:
        cluster.add_node(name, gpus=3)
    cordon(cluster, True)
    installation.start_worker(cluster, settings={"teams": TEAMS, "scheduling": {"min_runtime": 1}})

    three_owners_get_as_much_as_one(installation, cluster)
    a_gang_makes_room_and_runs_again(installation, cluster, tmp_path)


def cordon(cluster, unschedulable):
    for name in NODES:
        cluster.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": unschedulable}})


def teams(installation):
    """By team, its guaranteed, used, borrowed and waiting GPUs."""
    rows = map(json.loads, installation.run("teams", "--json").stdout.splitlines())
    return {r["team"]: (r["guaranteed"], r["used"], r["borrowed"], r["waiting"]) for r in rows}


def three_owners_get_as_much_as_one(installation, cluster):
    client = installation.client
    owners = {name: installation.client_of(name) for name in ("ada", "bob", "cy", "dee")}
    sent = {name: each.submit_many([job(gpus="L4:1")] * 4) for name, each in owners.items()}
    for jobs in sent.values():
        installation.until(jobs[-1], reason="NodesUnavailable")
    cordon(cluster, False)

    eventually(lambda: len(list(client.jobs(state="running"))) == 6)
    running = Counter(each.owner for each in client.jobs(state="running"))
    assert running == {"ada": 1, "bob": 1, "cy": 1, "dee": 3}
    assert teams(installation) == {
        "serving": (3, 0, 0, 0),
        "speech": (0, 3, 3, 1),
        "vision": (0, 3, 3, 9),
    }
    assert {each.owner for each in client.jobs(team="speech")} == {"dee"}

    cordon(cluster, True)
    for name, jobs in sent.items():
        owners[name].cancel_many(each.id for each in jobs)
    client.wait_many([each.id for jobs in sent.values() for each in jobs], 60)
    no_pod_is_left(cluster)
    cordon(cluster, False)


def a_gang_makes_room_and_runs_again(installation, cluster, folder):
    ada, eve = installation.client, installation.client_of("eve")
    note = f"{shlex.quote(str(folder))}/$BROKER_ATTEMPT-$RANK"
    script = f"trap 'touch {note}.saved; exit 0' TERM; touch {note}.began; {FOR_EVER}"
    gang = ada.submit(job(script, gpus="L4:3", num_nodes=2, grace_period="45s"))
    installation.until(gang, state="running")
    eventually(lambda: len(list(folder.glob("1-*.began"))) == 2)
    periods = [pod["spec"]["terminationGracePeriodSeconds"] for pod in pods_of(cluster, gang)]
    assert periods == [45, 45]

    fit = ("fit", "--json", "--gpus", "L4:2", "--", "true")
    preview = json.loads(installation.run(*fit, BROKER_USER="eve").stdout)
    assert preview["stops"] == [gang.id]
    assert f"it would stop {gang.id} of ada" in preview["message"]
    assert "stops" not in json.loads(installation.run(*fit, BROKER_USER="dee").stdout)
    assert ada.status(gang.id).state == "running"

    urgent = eve.submit(job(gpus="L4:2"))
    installation.until(urgent, state="running")
    assert sorted(each.name for each in folder.glob("*.saved")) == ["1-0.saved", "1-1.saved"]
    [stopped] = installation.until(gang, state="queued").attempts
    assert (stopped.outcome, stopped.reason) == ("withdrawn", "Reclaimed")
    assert f"job {urgent.id} of eve in the team serving" in stopped.message
    assert stopped.message in installation.run("status", gang.id).stdout
    assert ("job.queued", "Reclaimed") in [(e.type, e.reason) for e in ada.events(job=gang.id)]
    assert teams(installation) == {
        "serving": (3, 2, 0, 0),
        "speech": (0, 0, 0, 0),
        "vision": (0, 0, 0, 6),
    }

    eve.cancel(urgent.id)
    installation.until(gang, state="running", attempt=2)
