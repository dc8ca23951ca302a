"""Task files, and the built-in tasks with their scripts."""
