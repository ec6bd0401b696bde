"""The fields that have no counterpart here: why each is refused, or None if it is ignored."""

from broker.jobfiles.dialect.sections import UnsupportedFields

CLOUDS = frozenset(
    {"aws", "azure", "cloudflare", "coreweave", "cudo", "do", "fluidstack", "gcp", "hyperbolic"}
    | {"ibm", "lambda", "mithril", "modal", "nebius", "oci", "paperspace", "primeintellect"}
    | {"runpod", "scp", "seeweb", "shadeform", "slurm", "ssh", "vast", "verda", "vsphere", "yotta"}
)

NO_HOOKS = "hooks are not run. Use a trap in run, or listen to `broker events`"
NO_GROUPS = "parallel groups are not run. Write a list for independent jobs, or use num_nodes"
_NO_SERVICES = "the broker runs jobs that end, not services with replicas. Remove it to run one job"
_NO_OPTIONS = "a bucket is mounted without options"

TASK: UnsupportedFields = {
    "service": _NO_SERVICES,
    "serving": _NO_SERVICES,
    "pool": "there are no pools of warm workers: each job gets its own pods",
    "event_callback": NO_HOOKS,
    **dict.fromkeys(("primary_tasks", "termination_delay", "inter_connection"), NO_GROUPS),
    **dict.fromkeys(("inputs", "outputs", "api_server_access")),
}
RESOURCES: UnsupportedFields = {
    "volumes": "these are disks of cloud VMs. Name a claim under volumes, at the top level",
    "hooks": NO_HOOKS,
    **dict.fromkeys(("zone", "disk_tier", "network_tier", "local_disk", "accelerator_args")),
    **dict.fromkeys(("max_hourly_cost", "ephemeral_storage", "spot_recovery", "priority_class")),
    "autostop": None,
}
CONFIG: UnsupportedFields = {
    "hooks": NO_HOOKS,
    **dict.fromkeys([*sorted(CLOUDS), "docker", "nvidia_gpus", "jobs", "active_workspace"]),
}
KUBERNETES: UnsupportedFields = {
    "enable_docker": "no Docker daemon is added to pods. Add one as a container in pod_config",
    "dws": "nodes are not requested from DWS. Name a Kueue queue that does so",
    "context_configs": "belongs in the worker config",
    "namespace": "belongs in the worker config",
    "set_pod_resource_limits": None,
}
KUEUE: UnsupportedFields = {"admission_timeout": None}
BUCKET: UnsupportedFields = {"mount_options": _NO_OPTIONS, "type": None, "config": None}
VOLUME: UnsupportedFields = {"config": "create a claim with these settings, and give its name"}
