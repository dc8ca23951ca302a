"""How far a task has come, for a learner to see."""
