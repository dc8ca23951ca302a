"""Planning and verification on labelled transition systems."""
