"""What `broker worker --listen` serves: health, readiness and metrics."""
