"""The waiting lines as one context sees them."""
