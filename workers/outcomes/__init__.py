"""Pure: how a pod's status becomes an attempt's outcome, and the job's next state."""
