"""The oldest version of commands in which a job can be sent.

A worker refuses a spec that it cannot read, but leaves a command of a newer version on its queue.
So a job that uses something new waits for a newer worker, and all other jobs run on any worker.
"""

from broker.model.job import JobSpec, buckets_of, overrides_of

FIRST_VERSION = 1


_NEW_FIELDS = {
    name: JobSpec.model_fields[name].get_default(call_default_factory=True)
    for name in (
        *("preemptible", "grace_period", "outputs", "when", "upstream_outputs", "max_parallel"),
    )
}


def version_needed(spec: JobSpec) -> int:
    stores = {bucket.store for bucket in buckets_of(spec).values()}
    is_new = (
        any(getattr(spec, name) != default for name, default in _NEW_FIELDS.items())
        or stores - {None, "s3", "gs"}
        or overrides_of(spec).set_pod_resource_limits is not None
    )
    return 2 if is_new else FIRST_VERSION


def version_of(function: str) -> int:
    """Of a command other than `launch`."""
    return 2 if function in ("hold", "release", "limit") else FIRST_VERSION
