"""The stretches of a game that satisfy a formula."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

import twtl
from soccer_predictor._arrays import Array, Ints
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import RATE, Frames
from soccer_predictor.game._signals import SCORING, find_signals

_LONGEST_HORIZON = 600 * RATE
_STARTS_AT_ONCE = 1024


class Spell(NamedTuple):
    """A formula that starts at the frame `first` is certain to be satisfied at `last`."""

    first: int
    last: int

    @property
    def start(self) -> float:
        """In seconds."""
        return self.first / RATE

    @property
    def end(self) -> float:
        """In seconds."""
        return self.last / RATE


def find_spells(
    frames: Frames, formula: str | twtl.Formula, define: Mapping[str, str] | None = None
) -> list[Spell]:
    """The spells that satisfy a formula, each as short as it can be, and none overlapping.

    The one that ends first is taken, from its latest start, and the search goes on after it.
    `define` names parts of a formula that is given as text. A step is 0.1 s.
    """
    trace = find_signals(frames)
    try:
        if isinstance(formula, str):
            formula = twtl.parse(formula, definitions=define, period=1 / RATE)
        _check(formula, trace)
        found = sorted(_from_every_start(formula, trace), key=lambda s: (s.last, -s.first))
    except twtl.TwtlError as error:
        raise SoccerError(str(error)) from None
    spells: list[Spell] = []
    for spell in found:
        if not spells or spell.first > spells[-1].last:
            spells.append(spell)
    return spells


def _check(formula: twtl.Formula, trace: dict[str, Array]) -> None:
    for name in formula.signals:
        if name in SCORING and name not in trace:
            raise SoccerError(f"Tracking data does not give the score, so there is no {name!r}.")
        if name not in trace:
            raise SoccerError(f"A game has no signal {name!r}. It has {', '.join(trace)}.")
    if formula.endless:
        raise SoccerError(
            "`always` without bounds has no end, and a spell needs one. Write always[a,b], or "
            "give the table of `soccer table` to `twtl check`."
        )
    if formula.horizon > _LONGEST_HORIZON:
        raise SoccerError(
            f"The formula can take {formula.horizon / RATE:,g} s, and the limit is "
            f"{_LONGEST_HORIZON // RATE}."
        )


def _from_every_start(formula: twtl.Formula, trace: dict[str, Array]) -> Iterator[Spell]:
    # One pass rules out most starts. What is certain holds however the game goes on, so any
    # padding will do.
    padded = {name: np.pad(values, (0, formula.horizon), "edge") for name, values in trace.items()}
    hopeful = np.flatnonzero(formula.robustness_signal(padded) >= 0)
    for done in range(0, len(hopeful), _STARTS_AT_ONCE):
        yield from _followed(formula, trace, hopeful[done : done + _STARTS_AT_ONCE])


def _followed(formula: twtl.Formula, trace: dict[str, Array], starts: Ints) -> Iterator[Spell]:
    """Run a monitor from each start, until its verdict or the game's end."""
    monitor, frames = formula.monitor(streams=len(starts)), len(trace["in_play"])
    going = np.ones(len(starts), bool)
    for step in range(-formula.lookback, formula.horizon + 1):
        if step <= 0:  # The frames before the start are only there for `prev`.
            monitor.reset(keep_past=True)
        rows = starts + step
        going &= rows < frames
        if not going.any():
            return
        sample = {name: trace[name].take(rows, mode="clip") for name in formula.signals}
        verdict = monitor.update(sample, where=going).verdict
        if step >= 0:
            met = starts[going & (verdict > 0)].tolist()
            yield from (Spell(first, first + step) for first in met)
            going &= verdict == 0
