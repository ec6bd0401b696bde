"""Translates other tools' fields outside `resources`."""

from broker.jobfiles.dialect import unsupported
from broker.jobfiles.dialect.sections import Section

_REFERENCE = "secrets:"


def translate_task(job: Section) -> None:
    job.drop_unsupported(unsupported.TASK)
    if not isinstance(job.fields.get("outputs"), list | tuple):
        job.drop_unsupported(unsupported.OUTPUT_SIZES)
    if job.fields.pop("execution", None) not in (None, "serial"):
        job.report("execution", unsupported.NO_GROUPS)
    _config(job)
    _secrets(job)
    if mounts := job.enter("file_mounts"):
        for bucket in mounts.maps():
            _bucket(bucket)
    if volumes := job.enter("volumes"):
        for volume in volumes.maps():
            volume.drop_unsupported(unsupported.VOLUME)
            if volume.fields.pop("type", None) not in (None, "k8s-pvc"):
                volume.report("type", "must be k8s-pvc. Add other kinds of volume in pod_config")


def _config(job: Section) -> None:
    if experimental := job.enter("experimental"):
        experimental.move("config_overrides", job, "config")
        experimental.refuse_the_rest("config_overrides")
        del job.fields["experimental"]
    job.drop_if_empty("experimental")
    if not (config := job.enter("config")):
        return
    config.drop_unsupported(unsupported.CONFIG)
    if kubernetes := config.enter("kubernetes"):
        kubernetes.drop_unsupported(unsupported.KUBERNETES)
        _queue(kubernetes)
    config.drop_if_empty("kubernetes")
    job.drop_if_empty("config")


def _queue(kubernetes: Section) -> None:
    if quota := kubernetes.enter("quota"):
        if kubernetes.fields.get("kueue") is None:
            kubernetes.fields["kueue"] = {}
        if kueue := kubernetes.enter("kueue"):
            quota.move("queue", kueue, "local_queue_name")
        quota.refuse_the_rest("queue")
        del kubernetes.fields["quota"]
    if kueue := kubernetes.enter("kueue"):
        kueue.drop_unsupported(unsupported.KUEUE)
    kubernetes.drop_if_empty("kueue")


def _secrets(job: Section) -> None:
    """Stored secrets end up as a list under `secrets`. A map of values alone stays there."""
    names = _managed_secrets(job)
    given = job.fields.get("secrets")
    if isinstance(given, dict):
        stored = [k for k, value in given.items() if k.startswith(_REFERENCE) and value is None]
        if not (names := [*stored, *names]):
            return
        values = {name: value for name, value in given.items() if name not in stored}
        job.move("secrets", job, "secret_envs", values)
    elif isinstance(given, list):
        names = [*given, *names]
    elif given is None and names:
        job.rewrite.origins["secrets",] = ("managed_secrets",)
    else:
        return
    job.fields["secrets"] = [n.removeprefix(_REFERENCE) if isinstance(n, str) else n for n in names]


def _managed_secrets(job: Section) -> list[object]:
    entries = job.fields.pop("managed_secrets", None) or []
    if not isinstance(entries, list):
        job.report("managed_secrets", "must be a list of names")
        return []
    if any(isinstance(entry, dict) and any(entry.values()) for entry in entries):
        job.report("managed_secrets", "takes names only: no secret is mounted at a mount_path")
    return [name for entry in entries for name in (entry if isinstance(entry, dict) else [entry])]


def _bucket(bucket: Section) -> None:
    """Its `type` and `config` tune a cache, unless they protect the bucket from writes."""
    config = bucket.enter("config")
    for options in config.maps() if config else ():
        if str(options.fields.get("read_only")).lower() in ("true", "yes", "on"):
            options.report("read_only", "a bucket is not mounted read-only. Use mode: COPY")
    if str(bucket.fields.get("type")).upper().endswith("_RO"):
        bucket.refuse("type", "a bucket is not mounted read-only. Use mode: COPY")
    bucket.drop_unsupported(unsupported.BUCKET)
