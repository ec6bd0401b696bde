"""The values that clients and workers exchange. Nothing here does I/O."""
