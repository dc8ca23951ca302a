"""The scout's Q-learning, for all of its heads at once."""

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask
from appo._vectorised import vectorised

GAMMA, NOVELTY_GAMMA = 0.95, 0.85
"""A place is soon no longer new, and with a lower discount that is soon known on the way to it."""
STRIDE = 1.5 * (1 - GAMMA)
"""The worth of a typical step towards a goal. To keep that up for ever is worth 1.5 goals."""
ONWARD, MISHAP = 0.7, 0.4
"""How much of the next goal's value counts at a goal, and the cost of a crash or a false guard."""
SHORTEST_HOLD = 4
"""So a value rises into a goal. One that peaked at its edge would let the scout hover outside."""
TRACE = 0.85 * GAMMA


@vectorised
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
    ahead: Floats, sample: tuple[Mask, Mask, Mask, Floats, Floats], lengths: Ints, following: Mask
) -> Floats:
    """What each step was worth to each head, given the values (n, heads) of where it led.

    `sample` is `crashed`, `reached`, `guarded`, the strides gained and the novelty.
    """
    crashed, reached, guarded, strides, novelty = sample
    worth = np.zeros_like(ahead)
    for i in range(len(ahead)):
        for goal in range(len(lengths)):
            if not guarded[i, goal]:
                worth[i, goal] = -MISHAP
                continue
            rest = -MISHAP if crashed[i] else GAMMA * ahead[i, goal]
            if reached[i, goal]:
                onward = -1.0 if following[goal].any() else 0.0
                for other in range(len(lengths)):
                    if following[goal, other] and not crashed[i]:
                        onward = max(onward, ahead[i, other])
                # A hold of d samples is taken to end at each of them with the chance 1 / d.
                samples = lengths[goal] if crashed[i] else max(lengths[goal], SHORTEST_HOLD)
                rest += (1 + ONWARD * onward - rest) / samples
            worth[i, goal] = STRIDE * strides[i, goal] + rest
            if not crashed[i]:
                worth[i, -1] = NOVELTY_GAMMA * ahead[i, -1] + novelty[i] / 2
    return worth


@twtl.kernel
def add_later_errors(errors: Floats, linked: Mask, settled: Mask, length: int) -> None:
    """In place, for the goals' errors in stretches of this length (Harutyunyan et al., 2016).

    An error is of the action that was taken, so this holds whoever acted.
    """
    for i in range(len(errors) - 2, -1, -1):
        if (i + 1) % length and linked[i]:
            for goal in range(settled.shape[1]):
                if not settled[i, goal]:
                    errors[i, goal] += TRACE * errors[i + 1, goal]
