"""The limits past which a formula is refused."""

MAX_CHARACTERS = 1_000_000
"""The length of a formula's text, comments included."""

MAX_SIZE = 10_000
"""The operators and operands of a formula, with its names written out."""

MAX_DEPTH = 100
"""The levels of nesting. A chain of one operator is one level, however long it is."""

MAX_HORIZON = 1_000_000_000
"""The horizon, in samples."""

MAX_WORKSPACE = 2 * 1024**3
"""The bytes of working memory that one evaluation or one monitor may take."""
