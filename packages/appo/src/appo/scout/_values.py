"""The scout's Q-learning, for all of its heads at once.

A head's outputs are a level and the weights of an action's terms. Their sum is the logit of a
value, so that the small values of a far goal stay distinct.
"""

from functools import partial

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask

GAMMA = 0.97
_PULL = 0.1 * (1 - GAMMA)
"""To stay next to a goal for ever is worth a tenth of reaching it."""
_START = -3.0
"""The logit of every value before anything is learned."""


_vectorised = partial(twtl.kernel, fastmath={"contract", "reassoc", "nsz"})


def value(logits: Floats) -> Floats:
    values: Floats = 1 / (1 + np.exp(-np.maximum(logits + _START, -30)))
    return values


@_vectorised
def best_moves(choosing: Floats, judging: Floats, groups: Ints) -> tuple[Ints, Floats]:
    """Each head's best move (n, heads, groups) by some scores (n, heads, choices).

    With it comes its lead (n, heads) over the average move, by other scores.
    """
    count, heads, _ = choosing.shape
    moves = np.empty((count, heads, len(groups)), np.int64)
    leads = np.zeros((count, heads), np.float32)
    for i in range(count):
        for head in range(heads):
            first = 0
            for group, size in enumerate(groups):
                best, top, total = first, choosing[i, head, first], np.float32(0)
                for choice in range(first, first + size):
                    total += judging[i, head, choice]
                    if choosing[i, head, choice] > top:
                        best, top = choice, choosing[i, head, choice]
                moves[i, head, group] = best - first
                leads[i, head] += judging[i, head, best] - total / size
                first += size
    return moves, leads


@twtl.kernel
def targets(
    ahead: Floats,
    sample: tuple[Ints, Mask, Mask, Mask, Floats, Floats],
    lengths: Ints,
    following: Mask,
) -> Floats:
    """What each step was worth to each head, given the values (n, heads) of where it led.

    `sample` is the goal that was due, a crash, `reached`, `guarded`, `nearness` and the novelty.
    """
    due, crashed, reached, guarded, nearness, novelty = sample
    worth = np.zeros_like(ahead)
    for i in range(len(ahead)):
        alive = 0.0 if crashed[i] else 1.0
        for goal in range(len(lengths)):
            if not guarded[i, goal]:
                continue
            worth[i, goal] = alive * (GAMMA * ahead[i, goal] + _PULL * nearness[i, goal])
            if reached[i, goal]:
                rest = -1.0
                for other in range(len(lengths)):
                    if following[goal, other]:
                        rest = max(rest, alive * ahead[i, other])
                prize = 1.0 if rest < 0 else (1 + rest) / 2
                # A hold of d samples is taken to end at each of them with the chance 1 / d.
                worth[i, goal] += (prize - worth[i, goal]) / lengths[goal]
        if guarded[i, due[i]]:
            worth[i, -1] = alive * max(GAMMA * ahead[i, -1], novelty[i])
    return worth
