"""Passes, interceptions and goals, which the engine does not report."""

from typing import NamedTuple

import numpy as np

import twtl
from soccer_predictor._arrays import Ints, Mask
from soccer_predictor.game._frames import NOBODY, THEM, US, Frames

_TEAM, _OWNER, _SINCE, _STOPPED, _GOALS, _CONCEDED = range(6)


class Events(NamedTuple):
    """What happened to our team at each of n frames."""

    flight: Ints
    """Where a pass is received, the number of frames since the passer last had the ball. Else 0."""
    lost: Mask
    """We had the ball last, and now they have it or it is in our goal. A goal of ours aside."""
    intercepted: Mask
    """It was lost in open play, to an interception or a tackle."""
    goal: Mask
    conceded: Mask
    holder: Ints
    """The team that last had the ball."""

    @property
    def received(self) -> Mask:
        return self.flight > 0

    @property
    def passing(self) -> Mask:
        """For a whole game: the signal `pass`, from the kick to the reception of completed ones."""
        passing = np.zeros(len(self.flight), bool)
        for reception in np.flatnonzero(self.flight):
            passing[reception - self.flight[reception] + 1 : reception + 1] = True
        return passing


class EventFinder:
    """Finds the events of n games as they are played."""

    def __init__(self, count: int) -> None:
        self._memory = np.full((count, 6), NOBODY, np.int64)

    def reset(self, mask: Mask) -> None:
        self._memory[mask] = NOBODY

    @property
    def holder(self) -> Ints:
        """The team that last had the ball in each game."""
        return self._memory[:, _TEAM]

    def update(self, frames: Frames) -> Events:
        """Read the same number of further frames of each game, one game after another."""
        kinds = (np.int64, bool, bool, bool, bool, np.int64)
        events = Events(*(np.zeros(len(frames), kind) for kind in kinds))
        columns = (frames.team, frames.owner, frames.in_play, *frames.score.T)
        _find(self._memory, np.array(columns, np.int64), *events)
        return events


def find_events(frames: Frames) -> Events:
    """The events of one game."""
    return EventFinder(1).update(frames)


@twtl.kernel
def _find(
    memory: Ints,
    columns: Ints,
    flight: Ints,
    lost: Mask,
    intercepted: Mask,
    goal: Mask,
    conceded: Mask,
    holder: Ints,
) -> None:
    """A pass is a change of owner within a team, with no opponent and no set piece in between."""
    each = len(flight) // len(memory)
    for row in range(len(flight)):
        team, owner, in_play, goals, theirs = columns[:, row]
        last = memory[row // each]
        last[_SINCE] += 1
        goal[row] = 0 <= last[_GOALS] < goals
        conceded[row] = 0 <= last[_CONCEDED] < theirs
        last[_GOALS], last[_CONCEDED] = goals, theirs
        if goal[row] or conceded[row]:
            # The kick-off gives the ball back, so an own goal would otherwise be a free escape.
            lost[row] = conceded[row] and last[_TEAM] == US
            last[_TEAM] = NOBODY
        elif not in_play:
            last[_STOPPED] = 1
        elif team != NOBODY:
            ours, unbroken = last[_TEAM] == US, last[_STOPPED] == 0
            if ours and unbroken and team == US and owner != last[_OWNER]:
                flight[row] = last[_SINCE]
            lost[row] = ours and team == THEM
            intercepted[row] = lost[row] and unbroken
            last[_TEAM], last[_OWNER], last[_SINCE], last[_STOPPED] = team, owner, 0, 0
        holder[row] = last[_TEAM]
