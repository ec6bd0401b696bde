"""What the broker reads from one cluster and does to it, on top of `workers.kube`."""
