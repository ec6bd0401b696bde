"""Measurements, each on servers that it starts. docs/performance.md has the figures."""
