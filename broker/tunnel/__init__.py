"""Streams between a client and a worker, over Redis pub/sub. Both ends run this same code."""
