"""The worker's end of the tunnels: logs, commands and ports, for a job's owner."""
