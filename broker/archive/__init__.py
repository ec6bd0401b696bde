"""Turning local files and folders into the tar archives that jobs upload."""
