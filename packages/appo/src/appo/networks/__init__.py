"""The actor and the critic as functions, and their optimiser."""
