"""Frames over ZeroMQ, and the keys that authenticate the link."""
