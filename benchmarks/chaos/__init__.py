"""Jobs under seeded random faults, and a checker of the promise in docs/guarantees.md."""
