"""The release number. Parties compare it when they connect."""

RELEASE = "0.1.0"

TRACING = 3
"""Raise it when a function comes to trace to another plan. A checkpoint holds it with a digest."""
