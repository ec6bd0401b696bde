"""The Kubernetes account that `broker kubeconfig` makes for a worker."""
