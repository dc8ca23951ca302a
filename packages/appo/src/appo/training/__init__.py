"""A run from its start or its checkpoint to its summary, for any learner."""
