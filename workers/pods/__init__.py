"""Pure: a job to its pods' manifests, and a pod's status to an outcome."""
