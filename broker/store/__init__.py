"""Redis as a client sees it: the key layout, pushing commands, and reading state."""
