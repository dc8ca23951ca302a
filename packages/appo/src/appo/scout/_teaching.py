"""Fitting the policy to the scout's moves, in the stages where those are better."""

import numpy as np

from appo._arrays import Mask
from appo.networks._network import ACTOR, Optimiser
from appo.policy._mixture import log_density, restrict
from appo.policy._policy import Policy, draw
from appo.scout._heads import Heads
from appo.scout._party import Lessons

_MINIBATCH, _PASSES, _RATE = 256, 4, 3e-3


def teach(
    policy: Policy,
    optimiser: Optimiser,
    heads: Heads,
    steps: Lessons,
    taught: Mask,
    rng: np.random.Generator,
) -> None:
    """In the stages that are not `taught` it is fitted to itself, so that it keeps them."""
    count, layout = len(steps.goal), policy.actions
    inputs, image = policy.normaliser(steps.features), np.empty((count, 0, 0, 0), np.uint8)
    rows = restrict(policy.network.outputs(inputs, image)[ACTOR], steps.legal)
    usual, own = (draw(rows, steps.offline, layout, noise) for noise in (None, rng))
    weights = heads.outputs(steps.features)[np.arange(count), steps.goal, 1:]
    shown = heads.moves.lesson(weights, steps.legal, usual, rng)
    actions = np.where(taught[steps.stage, None], shown, own)
    for picks in rng.integers(count, size=(-(-_PASSES * count // _MINIBATCH), _MINIBATCH)):
        outputs, backward = policy.network.trace(inputs[picks], image[picks])
        rows = restrict(outputs[ACTOR], steps.legal[picks])
        _, slopes = log_density(rows, steps.offline[picks], actions[picks], layout.groups)
        gradient = np.zeros_like(outputs)
        gradient[ACTOR] = slopes / -_MINIBATCH
        backward(gradient)
        optimiser.step(_RATE)
