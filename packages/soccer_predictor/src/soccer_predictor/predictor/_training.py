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
from soccer_predictor.game._frames import Game
from soccer_predictor.predictor._model import Model
from soccer_predictor.predictor._networks import DEADLINE, PASS_OUTPUTS
from soccer_predictor.predictor._samples import View, as_known, inputs, labels, mirrored, split
from soccer_predictor.predictor._scores import forecasts

EPOCHS = 6
_MINIBATCH, _RATE, _DECAY = 128, 2e-3, 0.05
_PASS_WEIGHT = 4.0
_CHUNK = 16_000
"""About this many images exist at a time, whatever the number of games."""


def fit(
    games: Sequence[Game],
    view: View = "trail",
    *,
    epochs: int = EPOCHS,
    seed: int = 0,
    device: str = "cpu",
    quiet: bool = False,
) -> Model:
    """Train on 70% of the games and calibrate on 15%. The rest are left for `score`."""
    if epochs < 1 or seed < 0:
        raise SoccerError("epochs must be positive, and the seed zero or more.")
    training, validation, _ = split(games, seed)
    passes, _ = labels(training)
    if not passes.any():
        raise SoccerError("The games to train on hold no completed pass.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Model.untrained(view)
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
            for minibatch in _minibatches(training, view, rng):
                seen, *targets = (column.to(device) for column in minibatch)
                done += len(seen)
                share = done / total
                optimiser.param_groups[0]["lr"] = _RATE * min(20 * share, 1.01 - share)
                optimiser.zero_grad()
                torch.autograd.backward(_loss(model.network(seen), *targets))
                optimiser.step()
                bar.update(len(seen))
    model.network.cpu()
    chances = np.concatenate(forecasts(model, validation)[:-1], axis=1)
    truths, applies, _ = _targets(validation)
    model.calibration = np.array(list(map(_platt, chances.T, truths.T, applies.T))).T
    model.seen = sorted({game.source for game in (*training, *validation)})
    return model


def _targets(games: list[Game]) -> tuple[Mask, Mask, Ints]:
    """Each pass output's truth and whether its condition holds, (n, 2d + 1), and the actions."""
    passes, actions = labels(games)
    now = passes[:, :1]
    applies = np.hstack([np.ones_like(now), now.repeat(DEADLINE, 1), ~now.repeat(DEADLINE, 1)])
    return np.hstack([passes, passes[:, 1:]]), applies, actions


def _loss(logits: Tensor, truths: Tensor, applies: Tensor, actions: Tensor) -> Tensor:
    passing, choices = logits[:, :PASS_OUTPUTS], logits[:, PASS_OUTPUTS:]
    passes = functional.binary_cross_entropy_with_logits(passing, truths.float(), applies.float())
    # A real match has no actions, and a mean over none would be NaN.
    cloning = functional.cross_entropy(choices, actions, ignore_index=-1, reduction="sum")
    return _PASS_WEIGHT * passes + cloning / len(actions)


def _minibatches(games: list[Game], view: View, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """One pass over the games, each mirrored or not by chance."""
    chunks = min(-(-sum(map(len, games)) // _CHUNK), len(games))
    for numbers in np.array_split(rng.permutation(len(games)), chunks):
        chunk = [mirrored(games[n]) if rng.random() < 0.5 else games[n] for n in numbers]
        seen = np.concatenate([inputs(as_known(g), view)[g.frames.has_ball] for g in chunk])
        columns, order = (seen, *_targets(chunk)), rng.permutation(len(seen))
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
