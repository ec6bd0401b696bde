"""The cluster side's commands. They reach `broker` through an entry point."""
