"""Robustness and verdicts on whole traces."""
