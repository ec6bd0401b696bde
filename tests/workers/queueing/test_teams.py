"""The teams' rules, on seeded workloads in simulated time."""

import random
from collections import Counter

import pytest

from benchmarks.simulator import Context, Job, OwnerQuota, demand_for
from benchmarks.team_simulator import TeamSimulation
from broker.model.teams import Team
from tests.support.placement import node
from workers.queueing.cycle import SchedulerConfig
from workers.queueing.teams import TeamRules

MIN_RUNTIME, GRACE = 600, 30


def simulation(teams, nodes=(4,), gpus=8, reserve_after=300, kind=TeamSimulation):
    """An owner's name is their team's and a digit. `nodes` is their number in each context."""
    teams = {name: Team(members=[f"{name}?"], **terms) for name, terms in teams.items()}
    rules = TeamRules(teams, MIN_RUNTIME, half_life=3600)
    config = SchedulerConfig(lambda _: OwnerQuota(), reserve_after, rules)
    contexts = [Context([node(f"n{n}", "L4", gpus) for n in range(k)], config) for k in nodes]
    return kind(rules, *contexts, grace=GRACE)


def jobs(number, owner, gpus=1, seconds=10_000, **more):
    return [Job(demand_for(gpus), seconds, owner=owner, **more) for _ in range(number)]


def gpu_time(run, since=0):
    used = Counter()
    for each in run.attempts:
        used[each.job.owner] += each.job.gpus * max(
            0, min(each.ends, run.now) - max(each.began, since)
        )
    return used


def test_shares_follow_teams_and_weights_and_then_owners():
    run = simulation({"a": {}, "b": {"weight": 2}}, nodes=(3,))
    sent = [
        job for owner in ("a1", "a2", "a3", "b1", "solo") for job in jobs(400, owner, seconds=100)
    ]
    run.run(sent, until=2000)
    used = gpu_time(run)
    shares = {owner: 24 * seconds / used.total() for owner, seconds in used.items()}
    assert shares == pytest.approx({"a1": 2, "a2": 2, "a3": 2, "b1": 12, "solo": 6}, rel=0.1)


def test_only_what_is_beyond_the_guarantees_is_shared_by_weight():
    run = simulation({"a": {"guaranteed": {"L4": 16}}, "b": {}})
    run.run([*jobs(900, "a1", seconds=100), *jobs(900, "b1", seconds=100)], until=2000)
    assert gpu_time(run)["a1"] / gpu_time(run)["b1"] == pytest.approx(24 / 8, rel=0.1)


def test_past_use_counts_and_then_fades():
    def share_of_a(pause):
        run, later = simulation({"a": {}, "b": {}}, nodes=(1,)), 1000 + pause
        both = [
            job for owner in ("a1", "b1") for job in jobs(200, owner, seconds=50, arrives=later)
        ]
        run.run([*jobs(8, "a1", seconds=1000), *both], until=later + 500)
        return gpu_time(run, later)["a1"] / gpu_time(run, later).total()

    assert share_of_a(0) < 0.1 and share_of_a(10 * 3600) == pytest.approx(0.5, abs=0.05)


def test_a_higher_tier_outranks_a_reservation_and_stops_lower_borrowers():
    run = simulation({"low": {}, "top": {"tier": 1}}, nodes=(1,), gpus=4)
    [first], [large] = jobs(1, "low1"), jobs(1, "low1", 4, arrives=1)
    [small], [whole] = jobs(1, "top1", 3, 10, arrives=400), jobs(1, "top1", 4, 10, arrives=500)
    run.run([first, large, small, whole], until=1000)
    assert (small.started, whole.started) == (400, MIN_RUNTIME + GRACE)


def test_new_borrowers_cannot_keep_a_guarantee_waiting():
    run = simulation({"a": {"guaranteed": {"L4": 16}}, "b": {}}, nodes=(2,), reserve_after=None)
    dice = random.Random(1)
    churn = [Job(demand_for(1), dice.uniform(200, 900), owner="b1") for _ in range(300)]
    run.run([*churn, *(large := jobs(2, "a1", 8, arrives=2000))], until=4000)
    assert all(each.started <= 2000 + MIN_RUNTIME + GRACE for each in large)


def test_a_job_that_is_never_stopped_borrows_only_what_is_guaranteed_to_nobody():
    run = simulation({"a": {"guaranteed": {"L4": 4}}, "b": {"guaranteed": {"L4": 1}}}, nodes=(1,))
    run.run(jobs(8, "b1", preemptible=False), until=10)
    assert run.held["b"]["L4"] == 4


def test_a_job_within_its_guarantee_is_safe_beside_a_small_borrower():
    teams = {"a": {"guaranteed": {"L4": 8}}, "b": {"guaranteed": {"L4": 8}}}
    run = simulation(teams, nodes=(2,))
    [large], [small] = jobs(1, "a1", 8), jobs(1, "a1", arrives=1)
    run.run([large, small, *jobs(1, "b1", 8, arrives=1000)], until=2000)
    assert [each.job for each in run.attempts if each.stopped_at] == [small]


class Checked(TeamSimulation):
    """Checks each start against the rules."""

    def _start(self, job, sort_key, start, context):
        rules, team = self._rules, job.owner[0]
        terms = rules.terms(team)
        live = [each for each in start.grant.victims if not each.stopping]
        if live and not context.scheduler.reservations:
            assert context.cluster.capacity.place(job.demand, job.count) is None
        super()._start(job, sort_key, start, context)
        within = self.held[team]["L4"] <= terms.guaranteed.get("L4", 0)
        assert self.held[team]["L4"] <= (terms.max_gpus or 10**6)
        for victim in live:
            theirs = rules.terms(victim.owner[0])
            assert victim.preemptible and self.now - victim.since >= MIN_RUNTIME
            assert within or terms.tier > theirs.tier
            assert self.held[victim.owner[0]]["L4"] + victim.gpus > theirs.guaranteed.get("L4", 0)
        kept = sum(max(self._protected[t]["L4"], rules.terms(t).guaranteed["L4"]) for t in "abc")
        assert kept <= self._installed["L4"]


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(8))
def test_the_rules_hold_on_random_workloads(seed):
    dice = random.Random(seed)
    teams = {
        name: {
            "guaranteed": {"L4": dice.choice([0, 4, 8]) if name != "a" else 8},
            "tier": dice.choice([0, 0, 1]),
            "max_gpus": dice.choice([None, 16]),
        }
        for name in "abc"
    }
    run = simulation(teams, nodes=dice.choice([(4,), (2, 2)]), kind=Checked)
    sent = []
    for _ in range(120):
        gpus, count = dice.choice([(1, 1), (1, 1), (2, 1), (4, 1), (8, 1), (4, 2), (2, 3)])
        owner, arrives = f"{dice.choice('abc')}{dice.randrange(2)}", dice.uniform(0, 15_000)
        protected = gpus * count <= 2 and dice.random() < 0.3
        seconds = dice.uniform(100, 4000)
        sent.append(Job(demand_for(gpus), seconds, arrives, owner, count, 0, not protected))
    run.run(sent, until=10**6)
    assert not run.lines and not run.active, "a job never finished"
    assert any(each.stopped_at for each in run.attempts)
    for moment in {each.began for each in run.attempts}:
        taken = Counter()
        for each in (a for a in run.attempts if a.began <= moment < a.ends):
            for name, requests in each.running.room.items():
                taken[id(each.context), name] += dict(requests)["nvidia.com/gpu"]
        assert max(taken.values()) <= 8
