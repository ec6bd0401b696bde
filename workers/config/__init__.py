"""The models of the worker config."""
