"""The fields that have no counterpart here: why each is refused or ignored.

The reasons were checked against what SkyPilot 0.14.1 does with each field on Kubernetes.
"""

from broker.jobfiles.dialect.sections import Ignored, UnsupportedFields

CLOUDS = frozenset(
    {"aws", "azure", "cloudflare", "coreweave", "cudo", "do", "fluidstack", "gcp", "hyperbolic"}
    | {"ibm", "lambda", "mithril", "modal", "nebius", "oci", "paperspace", "primeintellect"}
    | {"runpod", "scp", "seeweb", "shadeform", "slurm", "ssh", "vast", "verda", "vsphere", "yotta"}
)

NO_HOOKS = "hooks are not run. Use a trap in run, or listen to `broker events`"
NO_GROUPS = "parallel groups are not run. Write a list for independent jobs, or use num_nodes"
_NO_SERVICES = "the broker runs jobs that end, not services with replicas. Remove it to run one job"
_NO_OPTIONS = "a bucket is mounted without options"

CLOUD_ONLY = Ignored("they only matter for cloud VMs")
NOT_KUBERNETES = Ignored("jobs run only on Kubernetes")
BARE_REGION = Ignored("a region may be a cloud's. To name a context, write infra: k8s/NAME")
NO_STRATEGIES = Ignored("a retry goes to whichever context has room")
_OWN_SERVER = Ignored("there is no SkyPilot server, controller or workspace")
_NO_PRICES = Ignored("the broker knows no prices")
_OWN_CACHE = Ignored("the worker config sets the cache of every mount")

TASK: UnsupportedFields = {
    "service": _NO_SERVICES,
    "serving": _NO_SERVICES,
    "pool": "there are no pools of warm workers: each job gets its own pods",
    "event_callback": NO_HOOKS,
    **dict.fromkeys(("primary_tasks", "termination_delay", "inter_connection"), NO_GROUPS),
    "inputs": _NO_PRICES,
    "api_server_access": _OWN_SERVER,
}
OUTPUT_SIZES: UnsupportedFields = {
    "outputs": Ignored("the broker knows no prices. To keep files, write a list such as [model.pt]")
}
"""For anything but a list, such as SkyPilot's map of sizes."""
RESOURCES: UnsupportedFields = {
    "volumes": "these are disks of cloud VMs. Name a claim under volumes, at the top level",
    "hooks": NO_HOOKS,
    **dict.fromkeys(("zone", "disk_tier", "local_disk", "accelerator_args"), CLOUD_ONLY),
    "max_hourly_cost": _NO_PRICES,
    "ephemeral_storage": Ignored("disk_size has taken its place"),
    "priority_class": Ignored(
        "the broker has no classes of priority. Set priority, or the label "
        "kueue.x-k8s.io/priority-class"
    ),
    "autostop": Ignored("a job's pods go away as soon as the job ends"),
}
CONFIG: UnsupportedFields = {
    "hooks": NO_HOOKS,
    **dict.fromkeys([*sorted(CLOUDS), "docker", "nvidia_gpus"], CLOUD_ONLY),
    **dict.fromkeys(("ssh", "slurm"), NOT_KUBERNETES),
    **dict.fromkeys(("jobs", "active_workspace"), _OWN_SERVER),
}
KUBERNETES: UnsupportedFields = {
    "enable_docker": "no Docker daemon is added to pods. Add one as a container in pod_config",
    "dws": "nodes are not requested from DWS. Name a Kueue queue that does so",
    "context_configs": "belongs in the worker config",
    "namespace": "belongs in the worker config",
}
KUEUE: UnsupportedFields = {
    "admission_timeout": Ignored("a job waits for Kueue without a limit. Set queue_timeout")
}
BUCKET: UnsupportedFields = {"mount_options": _NO_OPTIONS, "type": _OWN_CACHE, "config": _OWN_CACHE}
VOLUME: UnsupportedFields = {"config": "create a claim with these settings, and give its name"}
