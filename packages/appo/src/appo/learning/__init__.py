"""The training loop: rollouts and PPO updates."""
