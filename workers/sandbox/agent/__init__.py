"""A stand-in for the kubelets of one cluster: it runs pods as local processes."""
