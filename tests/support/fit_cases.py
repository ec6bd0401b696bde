"""Random clusters and jobs, with the answers that kube-scheduler 1.34 gave."""

import json
from pathlib import Path

LINES = Path(__file__).with_name("fit-cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]
