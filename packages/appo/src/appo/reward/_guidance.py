"""Guidance: pay for nearing and holding the goal that is due, and charge for a mishap."""

import numpy as np

import twtl
from appo._arrays import Array, Floats, Ints, Mask
from appo.reward._monitor import Judgement, TaskMonitor

NEARER, NEAREST, HELD = 0.3, 0.3, 0.4
"""What a goal pays. The pay for the nearest approach is never taken back, so a detour is cheap."""
RETREAT, MISHAP = 0.45, 0.05
"""The most that moving away can cost. To fail before a deadline costs all of that, and the rest."""
_CLOSE, _FARTHEST = 0.5, 1e6
_FADE_FROM, _FADE_TO = 0.4, 0.8
_TURN = np.dtype([(name, np.float64) for name in ("deadline", "nearest", "paid")])
"""A goal's turn in one environment. `paid` is NaN until the goal has been the aim."""


def distances(gaps: Floats) -> Floats:
    """0 at a goal and 1 at a typical margin. As a logarithm, it has a slope both near and far."""
    return np.asarray(np.log1p(np.minimum(gaps, _FARTHEST) / _CLOSE) / np.log1p(1 / _CLOSE))


def guidance_weight(fraction: float) -> float:
    """How much guidance is paid, this far through a run. The end is on the true objective."""
    return min(max(1 - (fraction - _FADE_FROM) * (1 / (_FADE_TO - _FADE_FROM)), 0.0), 1.0)


class Guide:
    """The guidance of n environments. Each has one *aim*: the nearest of the goals due soonest."""

    def __init__(self, monitor: TaskMonitor) -> None:
        self._monitor, self._goals = monitor, monitor.progress.goals
        count = len(monitor.steps)
        self._aims = np.full(count, -1)
        self._turns = np.zeros((count, len(self._goals.names)), _TURN)

    def pay(self, judgement: Judgement) -> Floats:
        """For the sample that the monitor has just read."""
        monitor, goals = self._monitor, self._goals
        seen = (goals.deadlines, distances(goals.gaps), goals.runs)
        ends = (monitor.progress.clock, judgement.closed & ~judgement.won, judgement.crashed)
        endless = monitor.problem.formula.endless
        paid = _follow(self._aims, self._turns, goals.lengths, endless, seen, ends)
        return np.where(monitor.open | judgement.closed, paid / max(len(goals.names), 1), 0)


@twtl.kernel
def _follow(
    aims: Ints,
    turns: Array,
    lengths: Ints,
    endless: bool,
    seen: tuple[Floats, Floats, Ints],
    ends: tuple[Ints, Mask, Mask],
) -> Floats:
    """Pay the change in the worth of each last aim, and choose the next."""
    (deadlines, distance, runs), (clock, lost, crashed) = seen, ends
    paid = np.zeros(len(aims))
    for env in range(len(aims)):
        fresh, aim, urgency = clock[env] == 1, -1, (np.inf, -1.0)
        last, mishap = -1 if fresh else aims[env], lost[env]
        for goal in range(len(lengths)):
            turn, deadline, far = turns[env, goal], deadlines[env, goal], distance[env, goal]
            if goal == last:
                late = clock[env] > turn["deadline"] - lengths[goal] + 1
                mishap &= endless or crashed[env] or not late
                turn["nearest"] = min(turn["nearest"], far)
                worth = _worth(turn["nearest"], far, runs[env, goal] / lengths[goal])
                if mishap:
                    worth = _worth(turn["nearest"], np.inf, 0) - MISHAP
                paid[env], turn["paid"] = worth - turn["paid"], worth
            # A rule that nothing has triggered starts afresh at each sample, and has no aim.
            renewed = endless and deadline != turn["deadline"]
            if fresh or renewed:
                turn["paid"] = np.nan
            turn["deadline"] = deadline
            if not renewed and (deadline, far) < urgency:
                aim, urgency = goal, (deadline, far)
        if aim >= 0 and np.isnan(turns[env, aim]["paid"]):
            # No action earned the place from which a turn starts.
            turn, far = turns[env, aim], distance[env, aim]
            turn["nearest"], turn["paid"] = far, _worth(far, far, runs[env, aim] / lengths[aim])
        aims[env] = aim
        if mishap and last < 0:
            paid[env] = -RETREAT - MISHAP
    return paid


@twtl.kernel
def _worth(nearest: float, distance: float, held: float) -> float:
    retreat = min(NEARER * (distance - nearest), RETREAT)
    return HELD * min(held, 1) - (NEARER + NEAREST) * nearest - retreat
