"""`broker`, with one safeguard taken out: python -m benchmarks.chaos.sabotage NAME worker ..."""

import sys

from broker.cli import main
from broker.types import Json
from workers.cluster.pod_calls import PodCalls
from workers.kube.errors import ApiError
from workers.ledger.lease import Lease
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView


def without_lease_check() -> None:
    Lease.check = lambda self: None


def without_adoption() -> None:
    """AlreadyExists becomes a refusal. The look-up that follows one would adopt the pod too."""
    post, create, look_up = PodCalls._post, PodCalls.create, PodCalls.look_up
    taken: set[str] = set()

    async def noting_post(self: PodCalls, manifest: Json, **options: object) -> Json:
        try:
            return await post(self, manifest, **options)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                taken.add(manifest["metadata"]["name"])
            raise

    async def refusing_create(self: PodCalls, manifest: Json) -> PodView | Outcome:
        answer = await create(self, manifest)
        if manifest["metadata"]["name"] in taken:
            return Outcome("interrupted", "NameTaken", "a pod has its name")
        return answer

    async def blind_look_up(self: PodCalls, name: str) -> PodView | None:
        return None if name in taken else await look_up(self, name)

    PodCalls._post, PodCalls.create, PodCalls.look_up = noting_post, refusing_create, blind_look_up


SABOTAGES = {"lease-check": without_lease_check, "adoption": without_adoption}

if __name__ == "__main__":
    SABOTAGES[sys.argv[1]]()
    main(sys.argv[2:], prog_name="broker")
