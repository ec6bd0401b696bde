"""The one name for JSON objects, such as Kubernetes manifests."""

from typing import Any

Json = dict[str, Any]
