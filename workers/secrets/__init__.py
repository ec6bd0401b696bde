"""Owners' secrets: their records, their copies in Kubernetes, and masking their values."""
