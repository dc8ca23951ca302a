"""A game as states, events and images, whether simulated or real."""
