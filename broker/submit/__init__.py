"""Everything that a client sends: jobs, secrets, uploads and other commands."""
