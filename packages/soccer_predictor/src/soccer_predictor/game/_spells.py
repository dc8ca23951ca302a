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
    """Each start from which the formula is satisfied, with the frame that makes that certain."""
    past, horizon, frames = formula.lookback, formula.horizon, len(trace["in_play"])
    # What is certain holds however the game goes on, so any padding will do at the end.
    padded = {k: np.pad(trace[k], (past, horizon), "edge") for k in formula.signals or trace}
    # A stretch begins early enough for `prev`, and the formula starts that much into it.
    delayed = twtl.always(formula, past, past) if past else formula

    def bisected(starts: Ints, least: int, most: int) -> Iterator[Spell]:
        """These are certain after `least` to `most` steps. Past the horizon stands for never.

        A monitor would find the same, but may evaluate a nested formula afresh at every frame.
        """
        if least == most:
            met = starts[(starts + least < frames) & (least <= horizon)].tolist()
            yield from (Spell(first, first + least) for first in met)
        elif len(starts):
            steps = (least + most) // 2
            rows = starts[:, None] + np.arange(past + steps + 1)
            certain = delayed.bounds({k: values[rows] for k, values in padded.items()}).verdict > 0
            yield from bisected(starts[certain], least, steps)
            yield from bisected(starts[~certain], steps + 1, most)

    # One quick pass rules out most starts.
    hopeful = np.flatnonzero(formula.robustness_signal(padded)[past:] >= 0)
    for done in range(0, len(hopeful), _STARTS_AT_ONCE):
        yield from bisected(hopeful[done : done + _STARTS_AT_ONCE], 0, horizon + 1)
