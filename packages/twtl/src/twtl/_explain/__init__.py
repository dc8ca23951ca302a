"""Formulas and verdicts as people read them: mathematics, sentences and plots."""
