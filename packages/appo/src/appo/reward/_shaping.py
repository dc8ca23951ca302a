"""Shaping: a potential that keeps the best policy (eq. 14-15), and guidance that fades."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask, Signals
from appo._errors import AppoError
from appo.environment._problem import Problem, State
from appo.reward._monitor import Judgement, TaskMonitor
from appo.reward._predictors import Predictor, own_predictor

POTENTIAL_WEIGHT = 0.1
CRASH_PENALTY = 0.08
"""Beyond the level that is not banked. With more to lose, a lander keeps away from the ground."""
_FADE_FROM, _FADE_TO = 0.4, 0.8
_PRINTED_BOUND = 1e3


@dataclass(frozen=True)
class Shaping:
    """Which shaping to pay."""

    scales: Floats
    """A typical size of each predicate's margin."""
    gamma: float
    potential: Literal["mean", "printed", "none"] = "mean"
    guidance: bool = True
    predictor: Predictor | None = None

    def shaper(self, monitor: TaskMonitor) -> "Shaper":
        return Shaper(self, monitor)


def margin_scales(problem: Problem, signals: Signals) -> Floats:
    """The root mean square of each predicate's margin, over samples of any shape."""
    margins = problem.formula.margins({name: values.ravel() for name, values in signals.items()})
    finite = np.where(np.isfinite(margins), margins, 0).astype(float)
    scales = np.array([np.sqrt(np.mean(row**2)) for row in finite])
    return np.where(scales > 0, scales, 1.0)


def guidance_weight(fraction: float) -> float:
    """How much guidance is paid, this far through a run. The end is on the true objective."""
    return min(max(1 - (fraction - _FADE_FROM) * (1 / (_FADE_TO - _FADE_FROM)), 0.0), 1.0)


def potential_reward(before: Floats, after: Floats, gamma: float) -> Floats:
    """Ng's form. It keeps the best policy, if the potential is zero at terminal states."""
    return gamma * after - before


def printed_reward(before: Floats, after: Floats, kappa: float) -> Floats:
    """Eq. 14 as printed, which penalises progress."""
    return kappa * before - after


class Shaper:
    """Pays the shaping of n environments, one sample at a time."""

    def __init__(self, shaping: Shaping, monitor: TaskMonitor) -> None:
        self.weight = 1.0
        """How much of the guidance is paid."""
        self.gamma = shaping.gamma
        """The learner's discount. The potential is strict only if they agree."""
        self._shaping, self._monitor = shaping, monitor
        task = monitor.problem.task
        self._predictor = shaping.predictor or own_predictor(task)
        self._forecast = None if task.forecast is None else task.parse(task.forecast, "forecast")
        formula, count = monitor.problem.formula, len(monitor.steps)
        self._potential: Floats = np.zeros(count)
        self._level = np.zeros(count)
        samples = formula.horizon + 1 if shaping.potential == "mean" else 0
        self._word = np.zeros((count, len(formula.predicates), samples), np.float32)
        self._no_future = np.empty((len(formula.predicates), count, 0))

    def reset(self, mask: Mask) -> None:
        """Start new episodes."""
        self._potential[mask] = 0
        self._predictor.reset(mask)

    def reward(
        self, state: State, signals: Signals, judgement: Judgement, crashed: Mask, terminal: Mask
    ) -> Floats:
        """The shaping for the sample that the monitor has just read, of shape (n,).

        `crashed` is where the environment ended the episode, and `terminal` where anything did.
        """
        shaping, monitor = self._shaping, self._monitor
        reward: Floats = np.zeros(len(terminal))
        before = self._potential
        if shaping.potential == "printed":
            self._potential = self._printed(state, signals)
            return printed_reward(before, self._potential, self.gamma) * (monitor.steps > 1)
        if shaping.potential == "mean" and self._forecast is not None:
            robustness = self._foreseen(self._forecast, state, signals)
            # In [0, 1], so that the drop to zero at a terminal state never looks like a gain.
            self._potential = (1 + np.clip(robustness, -1, 1)) / 2 * ~terminal
            reward = potential_reward(before, self._potential, self.gamma)
        elif shaping.potential == "mean":
            self._potential = self._mean(state, signals) * (monitor.open & ~terminal)
            reward = potential_reward(before, self._potential, self.gamma)
        if shaping.guidance and self.weight:
            # A forecast runs on from one attempt to the next, so none of it is taken back.
            paid = reward * (self._forecast is None)
            reward = reward + self.weight * self._guidance(state, judgement, crashed, paid)
        return reward

    def _guidance(self, state: State, judgement: Judgement, crashed: Mask, paid: Floats) -> Floats:
        """The change in the task's level, which success takes to 1 and a crash lowers."""
        closed, progress = judgement.closed, self._monitor.progress
        level = progress.level.copy()
        if closed.any():
            level = np.where(closed & crashed, progress.banked - CRASH_PENALTY, level)
            level[judgement.won] = 1
        # No action earned the level or the potential at which an attempt starts.
        first = state.clock == 1
        change = level - np.where(first, progress.level + paid, self._level)
        self._level = level
        return np.where(self._monitor.open | closed, change, 0)

    def _mean(self, state: State, signals: Signals) -> Floats:
        """The mean robustness of the attempt so far, completed by the predictor."""
        formula = self._monitor.problem.formula
        future = self._predictor.predict(state, signals)
        _complete(
            self._word,
            state.clock,
            np.asarray(self._monitor.progress.margins, np.float64),
            self._no_future if future is None else np.asarray(formula.margins(future), np.float64),
            self._predictor.stride,
            self._shaping.scales,
        )
        return np.multiply(POTENTIAL_WEIGHT, formula.mean_robustness_of(self._word), dtype=float)

    def _foreseen(self, forecast: twtl.Formula, state: State, signals: Signals) -> Floats:
        """The robustness of the task's forecast, on a word of predicted values only."""
        future = self._predictor.predict(state, signals) or {}
        ahead = np.arange(forecast.horizon + 1) // self._predictor.stride
        if missing := [name for name in forecast.signals if name not in future]:
            raise AppoError(
                f"The forecast reads {missing[0]!r}, which the predictor does not give."
            )
        word = {name: future[name].take(ahead, axis=1, mode="clip") for name in forecast.signals}
        return _finite_robustness(forecast, word)

    def _printed(self, state: State, signals: Signals) -> Floats:
        """The robustness of a word that is predicted from this state alone."""
        if self._forecast is not None:
            return self._foreseen(self._forecast, state, signals)
        formula = self._monitor.problem.formula
        future = self._predictor.predict(state, signals) or {}
        ahead = -(-np.arange(formula.horizon + 1) // self._predictor.stride)
        word = {}
        for name in formula.signals:
            known = np.column_stack([signals[name], *([future[name]] if future else [])])
            word[name] = known[:, np.minimum(ahead, known.shape[1] - 1)]
        return _finite_robustness(formula, word)


def _finite_robustness(formula: twtl.Formula, word: Signals) -> Floats:
    robustness: Floats = np.asarray(formula.robustness(word), float)
    return robustness.clip(-_PRINTED_BOUND, _PRINTED_BOUND)


@twtl.kernel
def _complete(
    word: Floats, clock: Ints, now: Floats, future: Floats, stride: int, scales: Floats
) -> None:
    """Write this sample's margins (k, n) and the predicted ones (k, n, m) into `word` (n, k, T)."""
    count, predicates, samples = word.shape
    knots = future.shape[2]
    for stream in range(count):
        for row in range(predicates):
            line = word[stream, row]
            start = clock[stream] - 1
            for knot in range(-1, knots):
                margin = now[row, stream] if knot < 0 else future[row, stream, knot]
                stop = samples if knot == knots - 1 else start + (1 if knot < 0 else stride)
                line[start:stop] = min(max(margin / scales[row], -1.0), 1.0)
                start = stop
