"""The scheduling loop, which claims waiting jobs and says why the others wait."""
