"""The exception that this package raises."""

from appo import AppoError


class SoccerError(AppoError):
    """A refusal. Its message says what was wrong, where, and what would do."""
