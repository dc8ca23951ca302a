"""Actors at play in refereed environments."""
