"""Taking commands from the queues, authenticating them, and admitting jobs."""
