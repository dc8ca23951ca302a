"""What a step meant for each of a task's goals, whichever stage it was taken in."""

from typing import NamedTuple

import numpy as np

from appo._arrays import Floats, Mask
from appo.play._arena import Arena
from appo.reward._guidance import distances
from appo.reward._referee import Ruling
from appo.reward._shaping import Rates


class Passage(NamedTuple):
    """n steps. The last four fields have a column for each goal."""

    before: Floats
    """The observation's numbers."""
    actions: Floats
    after: Floats
    legal: Mask
    """What the next action is chosen from."""
    crashed: Mask
    """The environment ended the episode."""
    reached: Mask
    guarded: Mask
    distance: Floats
    gain: Floats
    """By how much the step lowered that distance."""


def take_step(arena: Arena, actions: Floats, rates: Rates) -> tuple[Ruling, Passage]:
    """`Arena.step`, and what it meant for the goals."""
    state, referee = arena.state, arena.referee
    goals, width = referee.monitor.progress.goals, referee.problem.observations.width
    start = distances(goals.gaps)
    ruling = arena.step(actions, rates)
    distance = distances(goals.gaps)
    # An episode's first state is no sample, and its last need not have a mask.
    gain = (start - distance) * (state.steps[:, None] > 0)
    legal = arena.state.legal | (ruling.terminated | ruling.truncated)[:, None]
    moved = (state.features[:, :width], actions, ruling.state.features[:, :width], legal)
    met = (arena.last.terminated.copy(), goals.reached, goals.guarded)
    return ruling, Passage(*moved, *met, distance.astype(np.float32), gain.astype(np.float32))
