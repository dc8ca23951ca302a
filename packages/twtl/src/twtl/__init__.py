"""Time Window Temporal Logic: verdicts, robustness and online monitors."""

from twtl._errors import TwtlError

__all__ = ["TwtlError"]
