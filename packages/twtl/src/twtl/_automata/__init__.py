"""Deterministic automata of formulas."""
