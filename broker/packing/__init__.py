"""Local files to uploads."""
