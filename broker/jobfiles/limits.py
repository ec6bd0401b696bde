"""What a job file may hold. docs/job-file.md states these."""

MOST_FILE_BYTES = 1024**3
MOST_DOCUMENT_CHARACTERS = 64 * 1024**2
"""YAML and JSON, whose text is held in memory. That of JSON Lines is not."""
MOST_JOB_CHARACTERS = 1024**2
"""One job as written, with its aliases expanded."""
MOST_DEPTH = 32
MOST_DOCUMENTS = 1000
"""In a pipeline."""
MOST_PROBLEMS = 20

TOO_DEEP = f"lists and maps are nested more than {MOST_DEPTH} deep"
TOO_LONG = f"the job is longer than the limit of {MOST_JOB_CHARACTERS:,} characters"
