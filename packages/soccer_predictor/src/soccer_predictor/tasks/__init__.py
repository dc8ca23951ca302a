"""The tasks that appo finds through its entry-point group."""
