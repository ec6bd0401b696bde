"""The workers' file: its models, and reading it."""
