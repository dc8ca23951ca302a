"""The learner: PPO, of which each method is a setting."""
