"""The `twtl check` command, and the tables that it reads."""
