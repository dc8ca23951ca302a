"""Bounds and verdicts while samples arrive."""
