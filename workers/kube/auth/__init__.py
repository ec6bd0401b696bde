"""Reading kubeconfigs, and keeping their credentials fresh."""
