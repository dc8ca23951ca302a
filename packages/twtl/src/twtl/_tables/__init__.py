"""Logs and other tables, read from files and pipes."""
