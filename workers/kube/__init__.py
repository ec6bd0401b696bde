"""Talking to Kubernetes: contexts, credentials, calls and watches."""
