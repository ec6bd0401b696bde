"""Whether and where a pod fits: pure decisions on plain values, with no I/O and no clock."""
