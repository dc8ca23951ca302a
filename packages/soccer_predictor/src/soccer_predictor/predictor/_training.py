"""Fitting a model to games."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logit
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from soccer_predictor._arrays import Floats, Ints, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import ACTIONS, Game
from soccer_predictor.predictor._model import Model
from soccer_predictor.predictor._networks import DEADLINE, PASS_OUTPUTS
from soccer_predictor.predictor._samples import (
    View,
    as_known,
    goal_labels,
    inputs,
    labels,
    mirrored,
    split,
)
from soccer_predictor.predictor._scores import forecasts

EPOCHS = 6
_MINIBATCH, _RATE, _DECAY = 128, 2e-3, 0.05
_CHANCE_WEIGHT = 4.0 / PASS_OUTPUTS
_CHUNK = 16_000
"""About this many images exist at a time, whatever the number of games."""


def fit(
    games: Sequence[Game],
    view: View = "trail",
    *,
    goals: bool = False,
    epochs: int = EPOCHS,
    seed: int = 0,
    device: str = "cpu",
    quiet: bool = False,
) -> Model:
    """Train on 70% of the games and calibrate on 15%. The rest are left for `score`.

    With `goals` it foresees those too, which only the engine's games show.
    """
    if epochs < 1 or seed < 0:
        raise SoccerError("epochs must be positive, and the seed zero or more.")
    training, validation, _ = split(games, seed)
    passes, _ = labels(training)
    if not passes.any():
        raise SoccerError("The games to train on hold no completed pass.")
    if goals and not all(game.frames.has_score for game in games):
        raise SoccerError("Goals can't be learned from a real match, whose score is not known.")
    if goals and not goal_labels(training).any():
        raise SoccerError("The games to train on hold no goal of ours.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Model.untrained(view, goals=goals)
    try:
        model.network.to(device)
    except (RuntimeError, AssertionError) as error:
        raise SoccerError(f"The device {device!r} can't be used: {error}") from None
    optimiser = torch.optim.AdamW(model.network.parameters(), weight_decay=_DECAY, fused=True)
    rng, total, done = np.random.default_rng(seed), epochs * len(passes), 0
    with tqdm(
        desc=f"Training on the {view}", total=total, unit="frame", disable=quiet or None
    ) as bar:
        for _ in range(epochs):
            for minibatch in _minibatches(training, model, rng):
                seen, *targets = (column.to(device) for column in minibatch)
                done += len(seen)
                share = done / total
                optimiser.param_groups[0]["lr"] = _RATE * min(20 * share, 1.01 - share)
                optimiser.zero_grad()
                torch.autograd.backward(_loss(model.network(seen), *targets))
                optimiser.step()
                bar.update(len(seen))
    model.network.cpu()
    now, after_kick, before_kick, _, goal = forecasts(model, validation)
    chances = np.hstack([now, after_kick, before_kick, goal])
    truths, applies, _ = _targets(validation, goals)
    model.calibration = np.array(list(map(_platt, chances.T, truths.T, applies.T))).T
    model.seen = sorted({game.source for game in (*training, *validation)})
    return model


def _targets(games: list[Game], goals: bool) -> tuple[Mask, Mask, Ints]:
    """Each chance's truth and whether its condition holds, and the actions."""
    passes, actions = labels(games)
    now, scored = passes[:, :1], goal_labels(games) if goals else passes[:, :0]
    ahead = now.repeat(DEADLINE, 1)
    applies = np.hstack([np.ones_like(now), ahead, ~ahead, np.ones_like(scored)])
    return np.hstack([passes, passes[:, 1:], scored]), applies, actions


def _loss(logits: Tensor, truths: Tensor, applies: Tensor, actions: Tensor) -> Tensor:
    events, choices = logits[:, :-ACTIONS], logits[:, -ACTIONS:]
    chances = functional.binary_cross_entropy_with_logits(
        events, truths.float(), applies.float(), reduction="sum"
    )
    # A real match has no actions, and a mean over none would be NaN.
    cloning = functional.cross_entropy(choices, actions, ignore_index=-1, reduction="sum")
    return (_CHANCE_WEIGHT * chances + cloning) / len(actions)


def _minibatches(
    games: list[Game], model: Model, rng: np.random.Generator
) -> Iterator[list[Tensor]]:
    """One pass over the games, each mirrored or not by chance."""
    chunks = min(-(-sum(map(len, games)) // _CHUNK), len(games))
    for numbers in np.array_split(rng.permutation(len(games)), chunks):
        chunk = [mirrored(games[n]) if rng.random() < 0.5 else games[n] for n in numbers]
        yield from _shuffled(chunk, model, rng)


def _shuffled(games: list[Game], model: Model, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """These games' images are freed before the next ones are drawn."""
    targets, like = _targets(games, model.foresees_goals), inputs(games[0].frames[:1], model.view)
    # Joining the games' images would hold them twice.
    rows = (row for g in games for row in inputs(as_known(g), model.view)[g.frames.has_ball])
    seen = np.fromiter(rows, (like.dtype, like.shape[1:]), len(targets[0]))
    columns, order = (seen, *targets), rng.permutation(len(seen))
    for picks in np.array_split(order, -(-len(order) // _MINIBATCH)):
        yield [torch.from_numpy(column[picks]) for column in columns]


def _platt(chances: Floats, truths: Mask, applies: Mask) -> Floats:
    """The slope and offset of logits that fit best, drawn a little towards 1 and 0."""
    chances, truths = chances[applies], truths[applies]
    design = np.column_stack([logit(chances.clip(1e-6, 1 - 1e-6)), np.ones(len(chances))])
    unchanged = np.array([1.0, 0.0])

    def loss(line: Floats) -> tuple[float, Floats]:
        logits, pull = design @ line, line - unchanged
        value = np.sum(np.logaddexp(0, logits) - truths * logits) + 5 * pull @ pull
        return float(value), design.T @ (expit(logits) - truths) + 10 * pull

    return np.asarray(minimize(loss, unchanged, jac=True).x)
