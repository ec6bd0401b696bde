"""The oldest version of commands in which a job can be sent.

A worker refuses a spec that it cannot read, but leaves a command of a newer version on its queue.
So a job that uses something new waits for a newer worker, and all other jobs run on any worker.
"""

from broker.model.job import JobSpec, buckets_of, overrides_of

FIRST_VERSION = 1


def version_needed(spec: JobSpec) -> int:
    stores = {bucket.store for bucket in buckets_of(spec).values()}
    has_new_store = bool(stores - {None, "s3", "gs"})
    new_fields = (overrides_of(spec).set_pod_resource_limits, spec.preemptible, spec.grace_period)
    has_new_field = any(each is not None for each in new_fields)
    return 2 if spec.outputs or has_new_store or has_new_field else FIRST_VERSION
