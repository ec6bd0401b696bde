"""The worker's own account in a cluster: its roles, its token and its kubeconfig."""
