"""Administrators' tools: reading the worker config, checks, accounts and schemas."""
