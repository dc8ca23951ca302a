"""What a task and a policy do, before training and after it."""
