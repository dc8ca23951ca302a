"""Shaping: a potential that keeps the best policy (eq. 14-15), and guidance that fades."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask, Signals
from appo._errors import AppoError
from appo.environment._problem import State
from appo.reward._guidance import Guide
from appo.reward._monitor import Judgement, TaskMonitor
from appo.reward._predictors import HoldLast, Predictor

POTENTIAL_WEIGHT = 0.1
_PRINTED_BOUND = 1e3


@dataclass(frozen=True)
class Shaping:
    """Which shaping to pay."""

    scales: Floats
    """A typical size of each predicate's margin."""
    potential: Literal["mean", "printed", "none"] = "none"
    predictor: Predictor = field(default_factory=HoldLast)

    def shaper(self, monitor: TaskMonitor) -> "Shaper":
        return Shaper(self, monitor)


class Rates(NamedTuple):
    """What changes about the shaping in the course of a run. It comes with each step."""

    gamma: float
    """The learner's discount. The potential is strict only if they agree."""
    guidance: float
    """How much of the guidance is paid."""


WHOLE = Rates(gamma=1.0, guidance=1.0)


def potential_reward(before: Floats, after: Floats, gamma: float) -> Floats:
    """Ng's form. It keeps the best policy, if the potential is zero at terminal states."""
    return gamma * after - before


def printed_reward(before: Floats, after: Floats, kappa: float) -> Floats:
    """Eq. 14 as printed, which penalises progress."""
    return kappa * before - after


class Shaper:
    """Pays the shaping of n environments, one sample at a time."""

    def __init__(self, shaping: Shaping, monitor: TaskMonitor) -> None:
        self._shaping, self._monitor, self._predictor = shaping, monitor, shaping.predictor
        task = monitor.problem.task
        self._forecast = None if task.forecast is None else task.parse(task.forecast, "forecast")
        formula, count = monitor.problem.formula, len(monitor.steps)
        self._potential: Floats = np.zeros(count)
        self._guide = Guide(monitor)
        samples = monitor.problem.attempt_steps if shaping.potential == "mean" else 0
        self._word = np.zeros((count, len(formula.predicates), samples), np.float32)
        self._no_future = np.empty((len(formula.predicates), count, 0))

    def reset(self, mask: Mask) -> None:
        """Start new episodes."""
        self._potential[mask] = 0
        self._predictor.reset(mask)

    def reward(
        self, state: State, signals: Signals, judgement: Judgement, terminal: Mask, rates: Rates
    ) -> Floats:
        """The shaping (n,) for the sample just read. `terminal` is where nothing can follow it."""
        shaping, monitor = self._shaping, self._monitor
        reward: Floats = np.zeros(len(terminal))
        before = self._potential
        if shaping.potential == "printed":
            self._potential = self._printed(state, signals)
            return printed_reward(before, self._potential, rates.gamma) * (monitor.steps > 1)
        if shaping.potential == "mean":
            if self._forecast is None:
                self._potential = self._mean(state, signals) * (monitor.open & ~terminal)
            else:
                robustness = self._foreseen(self._forecast, state, signals)
                # Never negative, so that the drop to zero at a terminal state is no gain.
                self._potential = POTENTIAL_WEIGHT * (1 + np.clip(robustness, -1, 1)) * ~terminal
            reward = potential_reward(before, self._potential, rates.gamma)
        if rates.guidance:
            # No action earned the potential at which an attempt starts. A forecast's runs on.
            unearned = reward * (state.clock == 1) * (self._forecast is None)
            reward = reward + rates.guidance * (self._guide.pay(judgement) - unearned)
        return reward

    def _mean(self, state: State, signals: Signals) -> Floats:
        """The mean robustness of the attempt so far, completed by the predictor."""
        formula = self._monitor.problem.formula
        ahead = self._no_future
        if future := self._predictor.predict(state, signals):
            # The present comes first, for `prev` to look back to.
            margins = formula.margins(_from_now(signals, future, formula))
            ahead = np.ascontiguousarray(margins[..., 1:], np.float64)
        _complete(
            self._word,
            state.clock,
            np.asarray(self._monitor.progress.margins, np.float64),
            ahead,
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
        known = _from_now(signals, future, formula)
        word = {name: values.take(ahead, axis=1, mode="clip") for name, values in known.items()}
        return _finite_robustness(formula, word)


def _from_now(signals: Signals, future: Signals, formula: twtl.Formula) -> Signals:
    """A formula's signals, with this sample and then those predicted along axis 1."""
    if not future:
        return {name: signals[name][:, None] for name in formula.signals}
    if missing := [name for name in formula.signals if name not in future]:
        raise AppoError(f"The task reads {missing[0]!r}, which the predictor does not give.")
    return {name: np.hstack([signals[name][:, None], future[name]]) for name in formula.signals}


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
