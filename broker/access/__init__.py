"""A client's way into a job: its log, commands, files and ports."""
