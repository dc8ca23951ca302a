"""How explanations speak of time."""


class Wording:
    """In samples. A subclass can speak in a log's own time.

    Attributes:
        period: The seconds between two samples, if formulas are to be quoted with seconds.
    """

    period: float | None = None

    def time(self, sample: int) -> str:
        """A time where the sentence has already said what it is: the "4" of "from 2 to 4"."""
        return str(sample)

    def at(self, sample: int) -> str:
        """A time in full, as it follows "at" or "from"."""
        return f"sample {sample}"

    def at_each(self, samples: list[int]) -> str:
        """Two or more times, as they follow "at"."""
        *earlier, last = map(self.time, samples)
        return f"samples {', '.join(earlier)} and {last}"

    def length(self, samples: int) -> str:
        """How long so many samples in a row last."""
        return "1 sample" if samples == 1 else f"{samples} samples"

    def share(self, held: int, needed: int) -> str:
        """How much of a hold was done, both in samples."""
        return f"{held} of {needed} samples"
