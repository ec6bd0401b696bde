"""Prints the Helm chart's copy of the permissions. A chart can read no file outside its folder."""

from collections.abc import Sequence

import yaml

from broker.types import Json
from workers.cluster.permissions import ALWAYS, FOR_JOBS_ACCOUNT, FOR_PORTS, Permission


def chart_permissions() -> str:
    groups = {
        "always": _rules(ALWAYS),
        "jobsAccount": _rules(FOR_JOBS_ACCOUNT),
        "ports": {mode: _rules(each) for mode, each in FOR_PORTS.items()},
    }
    heading = "# Written by `make permissions` from workers/cluster/permissions.py. Do not edit.\n"
    return heading + yaml.safe_dump(groups, default_flow_style=None, sort_keys=False)


def _rules(permissions: Sequence[Permission]) -> Json:
    return {
        "Role": [each.rule for each in permissions if not each.cluster_wide],
        "ClusterRole": [each.rule for each in permissions if each.cluster_wide],
    }


if __name__ == "__main__":
    print(chart_permissions(), end="")
