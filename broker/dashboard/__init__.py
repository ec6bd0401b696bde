"""The read-only page of `broker dashboard`. Nothing here is public, its JSON routes included."""
