"""The worker's end of logs, exec, cp, ssh and port-forward."""
