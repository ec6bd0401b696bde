"""Pods' logs: read from the kubelet, masked, and saved before the pod goes."""
