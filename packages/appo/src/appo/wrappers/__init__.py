"""The task reward, progress and shaping, for the learners of other libraries."""
