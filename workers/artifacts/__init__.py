"""Artifacts: the outputs and whole logs that are kept of jobs, in Redis or in a bucket."""
