"""One try at running a job, from its claim to its outcome."""
