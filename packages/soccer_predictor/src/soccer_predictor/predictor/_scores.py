"""How good a model is on games that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from soccer_predictor._arrays import Floats, Ints, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._events import find_events
from soccer_predictor.game._frames import Game
from soccer_predictor.predictor._model import Forecast, Model
from soccer_predictor.predictor._networks import DEADLINE
from soccer_predictor.predictor._samples import as_known, goal_labels, labels

THRESHOLD = 0.7
"""Of eq. 32."""
EARLY = 5
"""From this many steps ahead, a forecast counts as early."""
_BINS, _FEW_PASSES = 10, 30


@dataclass(frozen=True)
class Scores:
    """A model's figures. Lists have an entry for each step ahead, from 1 to d.

    `base_rate` and `average_precision` are of frames before the kick, at which no pass is under
    way, because one in flight is easy to see. The frames are ranked by `Forecast.before_kick`.
    The calibration is that of `Forecast.chances`, on all frames.
    """

    games: int
    frames: int
    passes: int
    base_rate: list[float]
    average_precision: list[float]
    calibration_error: list[float]
    """The mean gap between chance and frequency, over ten bins of chance."""
    unconditional: float
    """The precision of `early`, with the same frames ranked by `Forecast.chances`.

    It is lower, because they include the flights of failed passes, which look like completed ones.
    """
    confident_chance: float
    """The mean of the chances that reach eq. 32's threshold."""
    confident_frequency: float
    """How often those came true."""
    action_accuracy: float
    """NaN where the expert's actions are not known."""
    commonest_action: float
    """The accuracy of always choosing the commonest action."""
    goal_precision: float = np.nan
    """The average precision for a goal within d steps, on all frames. NaN if not foreseen."""
    goal_base_rate: float = np.nan

    @property
    def early(self) -> tuple[float, float]:
        """The mean average precision and the mean base rate, five or more steps ahead."""
        precision, base = self.average_precision[EARLY - 1 :], self.base_rate[EARLY - 1 :]
        return float(np.mean(precision)), float(np.mean(base))

    def __str__(self) -> str:
        lines = [
            f"Held out: {self.games} games, {self.frames:,} frames, {self.passes:,} passes.",
            "Steps ahead  Base rate  Average precision  Calibration error",
        ]
        rows = zip(self.base_rate, self.average_precision, self.calibration_error, strict=True)
        lines += [f"{k:11} {b:10.3f} {p:18.3f} {e:18.3f}" for k, (b, p, e) in enumerate(rows, 1)]
        precision, base = self.early
        lines.append(
            f"Before the kick and {EARLY} or more steps ahead: average precision {precision:.3f}, "
            f"base rate {base:.3f}. By the unconditional chances: {self.unconditional:.3f}."
        )
        if self.passes < _FEW_PASSES:
            lines.append("So few passes give only a rough figure.")
        if not np.isnan(self.confident_chance):
            lines.append(
                f"Chances of {THRESHOLD} or more average {self.confident_chance:.3f}, "
                f"and {self.confident_frequency:.3f} of them came true."
            )
        if not np.isnan(self.goal_precision):
            lines.append(
                f"A goal within {DEADLINE} steps: average precision {self.goal_precision:.3f}, "
                f"base rate {self.goal_base_rate:.3f}."
            )
        if not np.isnan(self.action_accuracy):
            lines.append(
                f"Action accuracy {self.action_accuracy:.3f}, "
                f"against {self.commonest_action:.3f} for the commonest action."
            )
        return "\n".join(lines)


def score(model: Model, games: Sequence[Game]) -> Scores:
    """Score a model on those of the games that it was neither fitted nor calibrated on."""
    seen = set(model.seen)
    games = [game for game in games if game.source not in seen and game.frames.has_ball.any()]
    if not games:
        raise SoccerError("The model has seen all of these games, so none is left to score it on.")
    forecast, (truths, actions) = forecasts(model, games), labels(games)
    chances, logits = forecast.chances, forecast.action_logits
    before, ahead, known = ~truths[:, 0], range(1, DEADLINE + 1), actions >= 0
    confident = chances[:, 1:] >= THRESHOLD

    def precisions(ranks: Floats) -> list[float]:
        return list(map(average_precision, ranks[before].T, truths[before, 1:].T))

    scores = Scores(
        games=len({game.source for game in games}),
        frames=len(truths),
        passes=sum(int(find_events(game.frames).received.sum()) for game in games),
        base_rate=[_mean(truths[before, k]) for k in ahead],
        average_precision=precisions(forecast.before_kick),
        calibration_error=[calibration_error(chances[:, k], truths[:, k]) for k in ahead],
        unconditional=float(np.mean(precisions(chances[:, 1:])[EARLY - 1 :])),
        confident_chance=_mean(chances[:, 1:][confident]),
        confident_frequency=_mean(truths[:, 1:][confident]),
        action_accuracy=_mean((logits.argmax(axis=1) == actions)[known]),
        commonest_action=_mean(actions[known] == np.bincount(actions[known], minlength=1).argmax()),
    )
    if not (model.foresees_goals and all(game.frames.has_score for game in games)):
        return scores
    scored = goal_labels(games)[:, -1]
    precision = average_precision(forecast.goal[:, -1], scored)
    return replace(scores, goal_precision=precision, goal_base_rate=_mean(scored))


def forecasts(model: Model, games: Sequence[Game]) -> Forecast:
    """At the games' frames that show the ball, as `labels` orders them."""
    parts = [[part[g.frames.has_ball] for part in model.predict(as_known(g))] for g in games]
    return Forecast(*map(np.concatenate, zip(*parts, strict=True)))


def average_precision(chances: Floats, truths: Mask) -> float:
    """The mean precision at the true cases. A constant chance gets the base rate."""
    everything, hits = np.sort(chances), np.sort(chances[truths])
    called = len(everything) - np.searchsorted(everything, hits)
    return _mean((len(hits) - np.searchsorted(hits, hits)) / called)


def calibration_error(chances: Floats, truths: Mask) -> float:
    bins: Ints = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - truths)).sum() / len(chances))


def _mean(values: Floats | Mask) -> float:
    return float(values.mean()) if values.size else np.nan
