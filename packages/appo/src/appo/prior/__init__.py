"""What is learned before PPO starts: from random play, scripts and demonstrations."""
