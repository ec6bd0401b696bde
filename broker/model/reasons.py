"""The stable words for why a job waits or ended. The manual's page of reasons explains each."""

from enum import StrEnum


class Reason(StrEnum):
    """The reasons that the broker knows. Kubernetes' other words pass through as plain text."""

    # An attempt failed by the job's own doing.
    ERROR = "Error"
    SETUP_FAILED = "SetupFailed"
    OOM_KILLED = "OOMKilled"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    ERR_IMAGE_PULL = "ErrImagePull"
    IMAGE_PULL_BACKOFF = "ImagePullBackOff"
    INVALID_IMAGE_NAME = "InvalidImageName"
    CREATE_CONTAINER_CONFIG_ERROR = "CreateContainerConfigError"
    FAILED_MOUNT = "FailedMount"
    START_ERROR = "StartError"
    INIT_FAILED = "InitFailed"
    UPLOAD_MISSING = "UploadMissing"
    UPLOAD_FAILED = "UploadFailed"
    COPY_FAILED = "CopyFailed"
    MOUNT_FAILED = "MountFailed"
    QUEUE_TIMEOUT = "QueueTimeout"

    # A context will not take the job's pod, or an object beside it.
    POD_REFUSED = "PodRefused"
    SERVICE_REFUSED = "ServiceRefused"
    INGRESS_REFUSED = "IngressRefused"
    SECRET_REFUSED = "SecretRefused"
    INVALID_POD = "InvalidPod"
    POLICY_REFUSED = "PolicyRefused"
    NAMESPACE_REFUSED = "NamespaceRefused"
    DATA_REFUSED = "DataRefused"

    # The infrastructure interrupted an attempt.
    EVICTED = "Evicted"
    PREEMPTED = "Preempted"
    POD_LOST = "PodLost"
    NODE_LOST = "NodeLost"
    NODE_REBOOTED = "NodeRebooted"
    UNEXPECTED_ADMISSION_ERROR = "UnexpectedAdmissionError"
    FAILED_CREATE_POD_SANDBOX = "FailedCreatePodSandBox"
    NETWORK_NOT_READY = "NetworkNotReady"
    START_TIMEOUT = "StartTimeout"
    NAME_TAKEN = "NameTaken"

    # An attempt was withdrawn, and counts against nothing.
    UNSCHEDULABLE = "Unschedulable"
    PROVISION_TIMEOUT = "ProvisionTimeout"
    QUOTA_EXCEEDED = "QuotaExceeded"
    FORBIDDEN = "Forbidden"
    DRAINED = "Drained"
    RECLAIMED = "Reclaimed"
    REQUEUED = "Requeued"

    # A job was cancelled or rejected.
    CANCELLED = "Cancelled"
    DEPENDENCY_FAILED = "DependencyFailed"
    SKIPPED = "Skipped"
    NEVER_FITS = "NeverFits"
    OVER_GPU_LIMIT = "OverGpuLimit"
    TOO_MANY_QUEUED = "TooManyQueued"
    UPLOAD_LIMIT_REACHED = "UploadLimitReached"

    # A job waits.
    FITS = "Fits"
    IN_LINE = "InLine"
    BACKOFF = "Backoff"
    DEPENDENCY_PENDING = "DependencyPending"
    HELD = "Held"
    MAX_PARALLEL_REACHED = "MaxParallelReached"
    GPUS_BUSY = "GpusBusy"
    CPUS_BUSY = "CpusBusy"
    MEMORY_BUSY = "MemoryBusy"
    STORAGE_BUSY = "StorageBusy"
    POD_LIMIT_REACHED = "PodLimitReached"
    RESOURCES_BUSY = "ResourcesBusy"
    DOMAINS_BUSY = "DomainsBusy"
    GPUS_WITHDRAWN = "GpusWithdrawn"
    NODES_UNAVAILABLE = "NodesUnavailable"
    NODES_ABSENT = "NodesAbsent"
    NO_NODES = "NoNodes"
    PROVISIONING = "Provisioning"
    TOO_MANY_PENDING = "TooManyPending"
    CAPACITY_UNKNOWN = "CapacityUnknown"
    GPU_LIMIT_REACHED = "GpuLimitReached"
    OWNER_REMOVED = "OwnerRemoved"
    RESERVED = "Reserved"
    GUARANTEED_TO_OTHERS = "GuaranteedToOthers"
    RECLAIMING = "Reclaiming"
    SECRET_MISSING = "SecretMissing"
    WORKER_DOWN = "WorkerDown"
    CONTEXT_NOT_READY = "ContextNotReady"
    UNKNOWN_CONTEXT = "UnknownContext"
    REDIS_FULL = "RedisFull"

    # Progress between two states.
    SCHEDULED = "Scheduled"
    SCHEDULING_GATED = "SchedulingGated"
    PULLING = "Pulling"
    SLOW_NETWORK = "SlowNetwork"
    CREATE_FAILED = "CreateFailed"
    UPLOAD_DELAYED = "UploadDelayed"
    COPYING = "Copying"
    COLLECTING = "Collecting"
    NODE_NOT_READY = "NodeNotReady"
    CANCELLING = "Cancelling"
    DRAINING = "Draining"
    YIELDING = "Yielding"
    REPRIORITIZED = "Reprioritized"
    RELEASED = "Released"

    # A command was refused.
    INVALID_COMMAND = "InvalidCommand"
    UNAUTHENTICATED = "Unauthenticated"
    REFUSED = "Refused"
    NOT_FOUND = "NotFound"
    KEY_CONFLICT = "KeyConflict"
    HANDLER_CRASHED = "HandlerCrashed"

    # `render` left a job out.
    REPLY_TOO_LARGE = "ReplyTooLarge"

    # News of a context.
    BAD_NODE = "BadNode"
    UNKNOWN_POD = "UnknownPod"
