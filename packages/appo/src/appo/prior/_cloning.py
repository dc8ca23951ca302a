"""Fitting a policy to demonstrations: its actor by behaviour cloning, and its critic."""

import math

import numpy as np

from appo._arrays import Floats, Ints
from appo.demonstrations._replay import Experience
from appo.play._figures import outcomes
from appo.policy._mixture import log_density, restrict
from appo.policy._policy import Policy, draw

_UPDATES, _PASSES, _MINIBATCH, _RATE, _CHECKS = 800, 8, 256, 5e-3, 10
GOOD_RATE, _GOOD_UPDATES = 0.5, 4000
"""Demonstrations that succeed this often are worth a close copy, which takes seconds more."""
_CRITIC_UPDATES, _CRITIC_RATE = 300, 3e-3
_MOST_HELD_OUT = 8192
_ACTION_NOISE = 0.05
"""Blurs continuous actions, because a script's have no spread for a Gaussian to fit."""


def split(episode: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows to fit, and about a tenth to hold out: whole episodes, if there are several."""
    episodes, rows = np.unique(episode), np.arange(len(episode))
    if len(episodes) == 1:
        cut = max(len(rows) * 9 // 10, 1)
        return rows[:cut], rows[min(cut, len(rows) - 1) :]
    held = np.isin(episode, rng.choice(episodes, max(len(episodes) // 10, 1), replace=False))
    return rows[~held], rng.permutation(rows[held])[:_MOST_HELD_OUT]


def fit_critic(
    policy: Policy, experience: Experience, targets: Floats, rng: np.random.Generator
) -> None:
    """Fit the critic to the demonstrations' returns, so that the first advantages are not noise."""
    inputs, optimiser = policy.normaliser(experience.features), policy.network.optimiser()
    for _ in range(_CRITIC_UPDATES):
        picks = rng.integers(len(targets), size=_MINIBATCH)
        outputs, backward = policy.network.trace(inputs[picks], experience.image[picks])
        gradient = np.zeros_like(outputs)
        gradient[1, :, 0] = (outputs[1, :, 0] - targets[picks]) / _MINIBATCH
        backward(gradient)
        optimiser.step(_CRITIC_RATE)


def fit_clone(policy: Policy, experience: Experience, rng: np.random.Generator) -> float:
    """Fit a fresh policy to the demonstrated actions, and give its held-out error.

    That is the share of actions that differ if they are discrete, and otherwise the root mean
    square error, where the bounds are -1 and 1.
    """
    inputs, layout = policy.normaliser(experience.features), policy.actions
    fitted, held = split(experience.episode, rng)
    optimiser = policy.network.optimiser()
    good = outcomes(experience.finished)["success_rate"] >= GOOD_RATE
    updates = max(_GOOD_UPDATES if good else _UPDATES, _PASSES * len(fitted) // _MINIBATCH)

    def likelihood(rows: Floats, picks: Ints) -> tuple[Floats, Floats]:
        rows, actions = restrict(rows, experience.legal[picks]), experience.actions[picks]
        if not layout.choices:
            actions = actions + _ACTION_NOISE * rng.standard_normal(actions.shape, np.float32)
        return log_density(rows, np.empty((len(picks), 0), np.float32), actions, layout.groups)

    best, best_score = policy.arrays(), -math.inf
    for update in range(updates):
        picks = fitted[rng.integers(len(fitted), size=_MINIBATCH)]
        outputs, backward = policy.network.trace(inputs[picks], experience.image[picks])
        gradient = np.zeros(outputs.shape, np.float32)
        gradient[0] = likelihood(outputs[0], picks)[1] / -_MINIBATCH
        backward(gradient)
        optimiser.step(_RATE * (1 - update / updates))
        if (updates - 1 - update) % (updates // _CHECKS) == 0:
            rows = policy.network.outputs(inputs[held], experience.image[held])[0]
            if (score := float(likelihood(rows, held)[0].mean())) > best_score:
                best, best_score = policy.arrays(), score
    policy.load(best)

    rows = policy.network.outputs(inputs[held], experience.image[held])[0]
    restrict(rows, experience.legal[held])
    gap = draw(rows, np.empty((len(held), 0), np.float32), layout, None) - experience.actions[held]
    return float(gap.any(axis=1).mean() if layout.choices else np.sqrt(np.mean(gap**2)))
