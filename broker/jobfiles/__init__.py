"""Files to job specs, one job at a time: text, then drafts, then specs."""

from broker.jobfiles.overrides import Overrides
from broker.jobfiles.reading import read_jobs
from broker.jobfiles.writing import as_yaml, as_yaml_item

__all__ = ["Overrides", "as_yaml", "as_yaml_item", "read_jobs"]
