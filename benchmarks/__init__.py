"""Measurements, each on servers that it starts. See docs/internals/performance.md."""
