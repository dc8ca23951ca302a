"""Google Research Football, and an expert that plays it."""
