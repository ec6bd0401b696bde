"""Local clusters: real Redis and real control planes on loopback, with stand-in nodes."""
