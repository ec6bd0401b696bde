"""What an attempt is given of the jobs that its job ran after."""

from collections.abc import AsyncIterator
from functools import partial

import orjson

from broker.model.job import JobSpec
from broker.model.outputs import place_of
from broker.store.job_record import JobRecord
from workers.artifacts.store import ArtifactStore
from workers.attempts.archives import Archive, one_file
from workers.ledger.attempts import AttemptLedger
from workers.manifests.inputs import PodInputs, Upstream
from workers.manifests.upstream import LIST, OUTPUTS, PLACE
from workers.time_slices import take_turn

# Kubernetes allows 256 KiB for all of a pod's annotations, and every watch carries them.
_MAX_ANNOTATION_BYTES = 64 * 1024
_PAGE = 200


async def read_upstream(ledger: AttemptLedger, job: JobRecord, spec: JobSpec) -> Upstream | None:
    """Without the jobs that retention has removed."""
    if not (wanted := job.dependency_ids or list(dict.fromkeys(job.after))):
        return None
    ids, entries = [], []
    for start in range(0, len(wanted), _PAGE):
        await take_turn(job.owner)
        for each in await ledger.jobs(wanted[start : start + _PAGE]):
            facts = ("id", "name", "params", "state", "reason", "exit_code", "result")
            entries.append(orjson.dumps({name: getattr(each, name) for name in facts}))
            ids.append(each.id)
    listing = b"[%b]\n" % b",\n".join(entries)
    return Upstream(ids, listing, spec.upstream_outputs or len(listing) > _MAX_ANNOTATION_BYTES)


async def upstream_archives(store: ArtifactStore, inputs: PodInputs) -> AsyncIterator[Archive]:
    """Only its own owner's outputs. Those of every rank go into one folder for each job."""
    if not (inputs.upstream and inputs.upstream.is_copied):
        return
    yield Archive(
        "the list of upstream jobs", PLACE, partial(one_file, LIST, inputs.upstream.listing)
    )
    for job_id in inputs.upstream.ids if inputs.spec.upstream_outputs else ():
        for artifact in await store.of_job(job_id):
            if (output := artifact.output) and artifact.owner == inputs.owner:
                place = place_of(output.path)
                folder = "/".join(
                    (PLACE, OUTPUTS, job_id, *place.parts[: None if output.is_folder else -1])
                )
                what = f"the output {output.path} of job {job_id}"
                yield Archive(what, folder, partial(store.read, artifact))
