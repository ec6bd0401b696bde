"""The containers that the broker runs beside `main`, each for one of its scripts."""

from broker.types import Json
from workers.manifests import templating, variables

_SHARED = ("cpu", "memory", "ephemeral-storage")


def helper_like(main: Json, name: str, image: str, variable: str, volume: str, folder: str) -> Json:
    """As restricted as `main`, so that it passes the same admission rules."""
    security = {k: v for k, v in (main.get("securityContext") or {}).items() if k != "privileged"}
    pulling = {"imagePullPolicy": main["imagePullPolicy"]} if "imagePullPolicy" in main else {}
    return {
        "name": name,
        "image": image,
        "command": ["/bin/sh", "-c", variables.literal(templating.script(f"{name}.sh"))],
        "env": [{"name": variable, "value": folder}],
        "volumeMounts": [{"name": volume, "mountPath": folder}],
        "securityContext": security,
        **pulling,
    }


def amounts_like(main: Json, small: dict[str, str] | None) -> Json:
    """Adds nothing to the pod's requests, and has the limits that `main` has."""
    amounts = {
        bound: {name: each for name, each in (given or {}).items() if name in _SHARED}
        for bound, given in (main.get("resources") or {}).items()
        if bound in ("requests", "limits")
    }
    if small is None:
        return amounts
    return {
        "requests": dict.fromkeys(("cpu", "memory", *amounts.get("limits", ())), "0"),
        "limits": {name: small[name] for name in amounts.get("limits", ())},
    }
