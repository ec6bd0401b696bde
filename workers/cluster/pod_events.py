"""Kubernetes Events about our pods. Some causes, such as a failed mount, show only there."""

from collections.abc import Callable
from datetime import datetime

from broker.types import Json
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.watch import Watch, WatchHandler
from workers.manifests.naming import MOUNTER
from workers.outcomes.progress import PodEvent

# A pod's own status tells these.
_ROUTINE = ("Scheduled", "FailedScheduling", "Created", "Started", "Killing")


class PodEvents(WatchHandler):
    """Watches pods' Events and delivers each. Jobs still run if the watch is down or forbidden."""

    def __init__(
        self, api: Api, config: ContextConfig, deliver: Callable[[str, PodEvent], None]
    ) -> None:
        fields = ",".join(["involvedObject.kind=Pod", *(f"reason!={each}" for each in _ROUTINE)])
        self.run = Watch(api.events(config.namespace), self, field_selector=fields).run
        self._deliver = deliver

    def put(self, manifest: Json, /) -> None:
        pod, reason = manifest["involvedObject"], manifest.get("reason")
        # A bucket's sidecar fails its probe until it has mounted, which is normal.
        mounting = reason == "Unhealthy" and f"{{{MOUNTER}" in pod.get("fieldPath", "")
        if reason and not mounting:
            warning = manifest.get("type") == "Warning"
            event = PodEvent(reason, manifest.get("message") or reason, warning)
            if timestamp := manifest.get("lastTimestamp") or manifest.get("eventTime"):
                event = event._replace(time=datetime.fromisoformat(timestamp).timestamp())
            self._deliver(pod.get("name", ""), event)
