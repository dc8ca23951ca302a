"""Recorded episodes: their files, and replaying them before the task."""
