"""Reads Alibaba's GPU trace of 2023 (Weng et al., "Beware of Fragmentation", USENIX ATC 2023).

Its files are not part of this project. They are under data/csv in the repository
hkust-adsl/kubernetes-scheduler-simulator.
"""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workers.sandbox.nodes import node_manifest


@dataclass(frozen=True)
class Task:
    name: str
    millicpus: int
    mebibytes: int
    gpus: int
    seconds: int | None

    def resources(self) -> dict[str, Any]:
        """Tasks name no model, and a share of a GPU counts as a whole one."""
        return {
            "cpus": f"{self.millicpus}m",
            "memory": f"{max(self.mebibytes, 1)}Mi",
            "accelerators": f"GPU:{self.gpus}" if self.gpus else None,
        }


def read_nodes(folder: Path) -> list[dict[str, Any]]:
    return [
        node_manifest(
            row["sn"],
            row["model"],
            int(row["gpu"]),
            f"{row['cpu_milli']}m",
            f"{row['memory_mib']}Mi",
        )
        for row in _rows(folder / "openb_node_list_gpu_node.csv")
    ]


def read_tasks(folder: Path, variant: str = "default") -> list[Task]:
    return [
        Task(
            row["name"],
            int(row["cpu_milli"]),
            int(row["memory_mib"]),
            int(row["num_gpu"]),
            int(row["deletion_time"]) - int(row["scheduled_time"])
            if row.get("scheduled_time")
            else None,
        )
        for row in _rows(folder / f"openb_pod_list_{variant}.csv")
    ]


def _rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))
    except OSError as error:
        raise SystemExit(f"{path}: {error.strerror}. Give the folder of the trace.") from None
