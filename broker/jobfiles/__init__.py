"""Reads job files, one job at a time: bytes become text, then a raw job, then a `JobSpec`."""

from broker.jobfiles.overrides import Overrides
from broker.jobfiles.reading import read_jobs
from broker.jobfiles.writing import as_yaml, as_yaml_item

__all__ = ["Overrides", "as_yaml", "as_yaml_item", "read_jobs"]
