"""Everything that a client reads: jobs, lists, events, saved logs and usage."""
