"""A worker process: starting and stopping, leader election, and wiring its parts together."""
