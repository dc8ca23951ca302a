"""Deadlines as unknowns: temporal relaxation, and learning from examples."""
