"""Pure: how a job becomes Kubernetes objects, and what policy allows in them."""
