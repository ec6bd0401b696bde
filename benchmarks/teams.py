"""Simulates four teams that lend each other GPUs, against four fixed partitions.

python -m benchmarks.teams FOLDER
"""

import argparse
import math
import random
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.alibaba import Task
from benchmarks.simulator import Context, Job, OwnerQuota, demand_for
from benchmarks.speed.figures import Figure
from benchmarks.team_simulator import TeamSimulation
from benchmarks.waiting import read
from broker.model.teams import Team
from workers.config.settings import Scheduling
from workers.queueing.cycle import SchedulerConfig
from workers.queueing.teams import TeamRules
from workers.sandbox.nodes import node_manifest

_TEAMS, _GUARANTEE, _GPUS_PER_NODE = "abcd", 32, 8
_DAY, _WARM_UP, _END, _STEP = 86_400, 4 * 3600, 52 * 3600, 300
_GRACE = 30
_DEFAULTS = Scheduling()


class Result(NamedTuple):
    """`busy` and `lost` are percentages, of all GPU time and of the busy time."""

    busy: float
    lost: float
    waits: list[float]
    """Of the jobs within a guarantee, from the moment at which stopping borrowers would do."""


class _Timed(TeamSimulation):
    """Notes since when each job could have had room within its team's guarantee."""

    def __init__(self, teams: str, *, checkpoints: bool) -> None:
        terms = {name: Team(members=(name,), guaranteed={"A100": _GUARANTEE}) for name in teams}
        rules = TeamRules(terms, _DEFAULTS.min_runtime, _DEFAULTS.half_life)
        count = len(teams) * _GUARANTEE // _GPUS_PER_NODE
        nodes = [node_manifest(f"n{n}", "A100", _GPUS_PER_NODE, 96, "768Gi") for n in range(count)]
        config = SchedulerConfig(lambda _: OwnerQuota(), _DEFAULTS.reserve_after, rules)
        super().__init__(rules, Context(nodes, config), grace=_GRACE, checkpoints=checkpoints)
        self.entitled_since: dict[Job, float] = {}
        self.waits: list[float] = []

    def note_entitled(self) -> None:
        """Room can be made on a node where only borrowers' jobs are in the way."""
        for job, attempt in self.active.items():
            if job in self.entitled_since:
                self.waits.append(attempt.began - self.entitled_since.pop(job))
        if not self.lines:
            return
        room = self._most_room()
        for line in self.lines.values():
            for _, job in line.jobs:
                if job.gpus <= min(room, _GUARANTEE - self.held[job.owner]["A100"]):
                    self.entitled_since.setdefault(job, self.now)
                else:
                    self.entitled_since.pop(job, None)

    def _most_room(self) -> int:
        """Each team may lose what it borrows, with its newest jobs first."""
        kept, spare = Counter[str](), Counter[tuple[str, str]]()
        for each in sorted(self.active.values(), key=lambda attempt: -attempt.claimed):
            [node], team, gpus = each.running.room, each.job.owner, each.job.gpus
            if each.running.stopping:
                continue
            if spare[node, team] + gpus <= self.held[team]["A100"] - _GUARANTEE:
                spare[node, team] += gpus
            else:
                kept[node] += gpus
        nodes = self.contexts[0].cluster.capacity.nodes()
        return max(_GPUS_PER_NODE - kept[node.info.name] for node in nodes)


def simulate(
    partitions: Sequence[str],
    sizes: list[Task],
    lengths: list[int],
    seed: int,
    *,
    checkpoints: bool,
) -> Result:
    """Each team keeps as many GPUs' worth of jobs submitted as its daily cycle asks for."""
    demands = {gpus: demand_for(gpus) for gpus in {task.gpus for task in sizes}}
    runs = [_Timed(teams, checkpoints=checkpoints) for teams in partitions]
    for teams, run in zip(partitions, runs, strict=True):
        dice = {team: random.Random(f"{seed} {team}") for team in teams}
        peaks = {team: dice[team].uniform(0, _DAY) for team in teams}
        for now in range(0, _END, _STEP):
            open_gpus, new = Counter[str](), []
            for job in (*run.active, *(job for line in run.lines.values() for _, job in line.jobs)):
                open_gpus[job.owner] += job.gpus
            for team in teams:
                wanted = 1.5 * _GUARANTEE * (1 + math.cos(math.tau * (now - peaks[team]) / _DAY))
                while open_gpus[team] < round(wanted):
                    gpus = dice[team].choice(sizes).gpus
                    new.append(Job(demands[gpus], dice[team].choice(lengths), now, team))
                    open_gpus[team] += gpus
            run.run(new, until=now + _STEP, check=run.note_entitled)
    attempts = [each for run in runs for each in run.attempts]
    spans = [(a.job.gpus, max(a.began, _WARM_UP), min(a.ends, _END)) for a in attempts]
    busy = sum(gpus * max(0, end - start) for gpus, start, end in spans)
    lost = sum(run.lost_gpu_seconds for run in runs)
    installed = len(_TEAMS) * _GUARANTEE * (_END - _WARM_UP)
    return Result(100 * busy / installed, 100 * lost / busy, [w for r in runs for w in r.waits])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    given = parser.parse_args()
    sizes, lengths = read(given.folder)
    fixed, saving, restarting = (
        [simulate(partitions, sizes, lengths, seed, checkpoints=saves) for seed in given.seeds]
        for partitions, saves in ((_TEAMS, True), ([_TEAMS], True), ([_TEAMS], False))
    )
    busy, before = mean(each.busy for each in saving), mean(each.busy for each in fixed)
    waits = [wait for each in saving for wait in each.waits]
    figures = [
        Figure(
            "more GPUs busy than in fixed partitions",
            busy - before,
            "points",
            ("at least", 15),
            f"{busy:.1f}% against {before:.1f}%",
        ),
        Figure(
            "GPU time lost, with checkpoints", mean(r.lost for r in saving), "%", ("at most", 3)
        ),
        Figure("GPU time lost, with none", mean(each.lost for each in restarting), "%"),
        Figure(
            "the longest wait within a guarantee",
            max(waits),
            "s",
            ("at most", _DEFAULTS.min_runtime + _GRACE + 5),
            f"of {len(waits):,} jobs that had to wait",
        ),
    ]
    print(*figures, sep="\n")
    return 0 if all(each.met for each in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
