"""A trained policy under examination: why it fails, by which rule, and where."""
