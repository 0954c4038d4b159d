"""Secure multi-party computation for numpy."""
