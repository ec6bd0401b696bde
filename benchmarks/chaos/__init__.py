"""Jobs under seeded random faults, and a checker of docs/operate/guarantees.md."""
