# The worker config for those who name none: it serves the kubeconfig's current context.
# docs/reference/worker-config.md has the settings.
{}
