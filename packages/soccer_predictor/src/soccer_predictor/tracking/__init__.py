"""Real matches."""
