"""When a formula is first complete, from the truth of its predicates."""
