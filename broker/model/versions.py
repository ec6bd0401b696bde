"""The oldest version of commands in which a job can be sent.

A worker refuses a spec that it cannot read, but leaves a command of a newer version on its queue.
So a job that uses something new waits for a newer worker, and all other jobs run on any worker.
"""

from broker.model.job import JobSpec, buckets_of, overrides_of

FIRST_VERSION = 1
ACTOR_VERSION = 2
"""Of any command that is sent for another owner."""


_NEW_FIELDS: dict[str, object] = {
    "preemptible": None,
    "grace_period": None,
    "outputs": (),
    "when": "success",
    "upstream_outputs": False,
    "max_parallel": None,
    "tags": {},
    "topology": None,
}
"""Each with the value that says it is not used."""


def version_needed(spec: JobSpec) -> int:
    stores = {bucket.store for bucket in buckets_of(spec).values()}
    choices = (spec.resources, *spec.resources.any_of, *spec.resources.ordered)
    is_new = (
        any(getattr(spec, name) != default for name, default in _NEW_FIELDS.items())
        or any(each.network_tier for each in choices)
        or stores - {None, "s3", "gs"}
        or overrides_of(spec).set_pod_resource_limits is not None
    )
    return 2 if is_new else FIRST_VERSION


def version_of(function: str) -> int:
    """Of a command other than `launch`."""
    return 2 if function in ("hold", "release", "limit") else FIRST_VERSION
