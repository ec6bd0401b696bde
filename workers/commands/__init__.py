"""From the queues to the ledger: taking commands, and their handlers."""
