"""Two owners with weights 2 and 1 share 4 GPUs in two contexts, on real control planes.

python -m benchmarks.fairness
"""

import random
import sys
import time

from benchmarks.rig import rig
from workers.sandbox.nodes import node_manifest

_SECONDS = 90
_MEAN_RUN = {"ada": 1.0, "bob": 2.0}


def main() -> int:
    rng = random.Random(0)
    with rig("east", "west") as servers:
        for context in servers.planes:
            servers.create_all("Node", [node_manifest("n", "NVIDIA-L4", 2)], context=context)
            servers.start_agent(context)
        clients = {owner: servers.client(owner=owner) for owner in _MEAN_RUN}
        for owner, client in clients.items():
            runs = [_MEAN_RUN[owner] * rng.uniform(0.5, 1.5) for _ in range(4 * _SECONDS)]
            client.submit_many(
                {
                    "resources": {"accelerators": "L4:1", "cpus": 1, "memory": 1},
                    "envs": {"BROKER_SANDBOX_SECONDS": f"{seconds:.2f}"},
                    "run": "true",
                }
                for seconds in runs
            )
        servers.start_worker(settings={"owners": {"ada": {"weight": 2}}})
        time.sleep(_SECONDS)
        events = [each for each in clients["ada"].events() if each.job_id]

    # From the events, with none of the worker's own accounts.
    used, last = dict.fromkeys(clients, 0.0), events[-1].time
    for event in events:
        sign = {"job.starting": 1, "job.succeeded": -1}.get(event.type, 0)
        used[event.owner or ""] += sign * (last - event.time)
    ratio = used["ada"] / used["bob"]
    print(f"GPU seconds: {used['ada']:.0f} and {used['bob']:.0f}, a ratio of {ratio:.3f}")
    return 0 if abs(ratio / 2 - 1) <= 0.05 else 1


if __name__ == "__main__":
    sys.exit(main())
