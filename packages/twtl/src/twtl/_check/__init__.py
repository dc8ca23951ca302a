"""The `twtl check` command: a log against a formula."""
