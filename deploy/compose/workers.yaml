# The workers' file for those who name none: it serves the kubeconfig's current context.
# docs/workers.md has the settings.
{}
