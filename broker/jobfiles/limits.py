"""The limits on the size of job files, which docs/reference/job-file.md states."""

MAX_FILE_BYTES = 1024**3
MAX_DOCUMENT_CHARACTERS = 64 * 1024**2
"""YAML and JSON, whose text is held in memory. That of JSON Lines is not."""
MAX_JOB_CHARACTERS = 1024**2
"""One job as written, with its aliases expanded."""
MAX_DOCUMENTS = 1000
"""In a pipeline."""

TOO_LONG = f"the job is longer than the limit of {MAX_JOB_CHARACTERS:,} characters"
