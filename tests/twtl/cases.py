"""What the tests of evaluation share: settings, words, and formulas with traces."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import twtl
from twtl._robustness import many_lengths, unroll
from twtl.strategies import formulas


def examples(count):
    """Seeded settings. TWTL_THOROUGH=20 runs twenty times the examples."""
    count *= int(os.environ.get("TWTL_THOROUGH", "1"))
    return settings(
        max_examples=count, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )


def shared_file(name):
    path = Path(__file__).parents[3] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    return path


def word(text):
    """A trace from letters such as "A AB -", where `-` is a sample at which nothing holds."""
    return {name: np.array([name in letter for letter in text.split()], bool) for name in "ABC"}


def random_trace(seed, *shape):
    """Half of the seeds give coarse values, which make ties and margins of zero."""
    rng = np.random.default_rng(seed)

    def numbers():
        return rng.integers(-2, 4, shape) / 2 if seed % 2 else rng.normal(0.4, 1, shape)

    return {"A": rng.random(shape) < 0.7, "B": numbers(), "x": numbers(), "y": numbers()}


def cut(trace, *index):
    return {name: values[index] for name, values in trace.items()}


def samples(trace):
    """The trace as one dict of Python values for each time."""
    columns = zip(*(values.tolist() for values in trace.values()), strict=True)
    return [dict(zip(trace, column, strict=True)) for column in columns]


@st.composite
def missions(draw):
    """Sequences of windows of holds and their combinations, which is what people mostly write."""

    def window():
        hold, start, spare = (draw(st.integers(0, most)) for most in (3, 2, 4))
        state = draw(st.sampled_from(["A", "!A", "B", "x >= 0", "x < y", "(B | y > 0)"]))
        until = draw(st.sampled_from(["", "", "", "y < 1 until "]))
        return guarded(f"[{until}H^{hold} {state}]^[{start},{start + hold + spare}]")

    def guarded(text):
        return f"(({text}) while x > -0.5)" if draw(st.integers(0, 4)) == 4 else text

    def stage():
        joint = draw(st.sampled_from(["", "", "|", "|", "&"]))
        return f"({window()} {joint} {window()})" if joint else window()

    text = " * ".join(stage() for _ in range(draw(st.integers(1, 3))))
    return twtl.parse(guarded(text), draw(st.sampled_from(twtl.SEMANTICS)))


small_formulas = (formulas(max_duration=2) | missions()).filter(lambda phi: phi.horizon <= 24)
seeds = st.integers(0, 2**32)


@contextmanager
def as_if_large(large=True):
    """Send small formulas down the paths of those with many lengths, in the smallest tiles."""
    if not large:
        yield
        return
    many_lengths._program.cache_clear()
    with (
        mock.patch.object(unroll, "FEW", 1),
        mock.patch.multiple(many_lengths, _CELLS=1, _TABLE_CELLS=1),
    ):
        yield
    many_lengths._program.cache_clear()
