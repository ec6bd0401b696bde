"""Pure: which job goes next, by fair share, limits and reservations."""
