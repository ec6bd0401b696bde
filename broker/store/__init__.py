"""What clients and workers share: the connection to Redis, its keys and its records."""
