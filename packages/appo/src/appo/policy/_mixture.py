"""The mixture of eq. 16, and the two losses on it, with exact gradients.

A distribution is a row of numbers: logits, group by group, for discrete actions, and means and then
log deviations for continuous ones. `groups` gives each group's size, and is empty for continuous
actions. An actor's row is the online distribution and then the logit of alpha. `offline` has no
columns if there is no mixture.

In torch on the CPU, these few dozen tiny operations would cost more than the networks do.
"""

import math

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask

LEAST_LOG_STD, MOST_LOG_STD = -5.0, 1.0
GATE_GAIN = 4.0
"""Alpha's logit is this many times the network's output, so that it can outpace the policy."""
ILLEGAL = -1e30
"""The logit of an illegal action, which so has no chance, no entropy and no gradient."""
MOST_LOG_RATIO = 20.0
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@twtl.kernel
def _log_total(logits: Floats) -> float:
    top = float(logits[0])
    for logit in logits:
        top = max(top, float(logit))
    total = 0.0
    for logit in logits:
        total += math.exp(logit - top)
    return top + math.log(total)


@twtl.kernel
def _log_std(raw: float) -> float:
    return min(max(raw, LEAST_LOG_STD), MOST_LOG_STD)


@twtl.kernel
def _component(row: Floats, action: Floats, groups: Ints, slope: Floats) -> float:
    """One distribution's log-density. Its gradient by the row goes into `slope`."""
    total, first, size = 0.0, 0, len(action)
    for entry in range(size):
        if len(groups):
            last = first + groups[entry]
            log_total = _log_total(row[first:last])
            for choice in range(first, last):
                slope[choice] = -math.exp(row[choice] - log_total)
            chosen = first + int(action[entry])
            slope[chosen] += 1
            total += row[chosen] - log_total
            first = last
        else:
            log_std = _log_std(row[size + entry])
            precision = math.exp(-log_std)
            z = (action[entry] - row[entry]) * precision
            total -= 0.5 * z * z + log_std + HALF_LOG_2PI
            slope[entry] = z * precision
            slope[size + entry] = z * z - 1 if log_std == row[size + entry] else 0
    return total


@twtl.kernel
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@twtl.kernel
def _mixture(row: Floats, offline: Floats, action: Floats, groups: Ints, slope: Floats) -> float:
    """log((1 - alpha) offline + alpha online). Its gradient by the row goes into `slope`."""
    slope[-1] = 0
    if not len(offline):
        return _component(row, action, groups, slope)
    logit = GATE_GAIN * row[-1]
    log_alpha = -_softplus(-logit)
    frozen = _component(offline, action, groups, slope) + log_alpha - logit
    online = _component(row, action, groups, slope) + log_alpha
    total = online + _softplus(frozen - online)
    responsibility = math.exp(online - total)
    for column in range(len(row) - 1):
        slope[column] *= responsibility
    slope[-1] = GATE_GAIN * (responsibility - math.exp(log_alpha))
    return total


@twtl.kernel
def _entropy(row: Floats, groups: Ints, weight: float, slope: Floats) -> float:
    """The online policy's entropy. Its gradient, times `weight`, is added to `slope`."""
    total, first = 0.0, 0
    for count in groups:
        log_total = _log_total(row[first : first + count])
        entropy = 0.0
        for choice in range(first, first + count):
            entropy -= math.exp(row[choice] - log_total) * (row[choice] - log_total)
        for choice in range(first, first + count):
            log_p = row[choice] - log_total
            slope[choice] -= weight * math.exp(log_p) * (log_p + entropy)
        total += entropy
        first += count
    if not len(groups):
        for column in range(len(row) // 2, len(row) - 1):
            total += _log_std(row[column]) + 0.5 + HALF_LOG_2PI
            slope[column] += weight if row[column] < MOST_LOG_STD else 0
    return total


@twtl.kernel
def log_density(
    rows: Floats, offline: Floats, actions: Floats, groups: Ints
) -> tuple[Floats, Floats]:
    """The mixture's log-density (n,) of actions (n, size), and its gradient by the rows."""
    densities, slopes = np.empty(len(rows), np.float32), np.empty_like(rows)
    for i in range(len(rows)):
        densities[i] = _mixture(rows[i], offline[i], actions[i], groups, slopes[i])
    return densities, slopes


@twtl.kernel
def sample(rows: Floats, offline: Floats, groups: Ints, coin: Floats, noise: Floats) -> Floats:
    """Actions (n, size) drawn from the mixture.

    `coin` (n,) is standard logistic, and picks the component. `noise` is standard Gumbel, one for
    each logit, or standard normal, one for each mean. Zeros give the greedy action.
    """
    size = len(groups) if len(groups) else noise.shape[1]
    actions = np.empty((len(rows), size), np.float32)
    for i in range(len(rows)):
        online = not offline.shape[1] or coin[i] <= GATE_GAIN * rows[i, -1]
        row = rows[i] if online else offline[i]
        first = 0
        for entry in range(size):
            if not len(groups):
                spread = math.exp(_log_std(row[size + entry]))
                actions[i, entry] = row[entry] + spread * noise[i, entry]
                continue
            best = first
            for choice in range(first + 1, first + groups[entry]):
                if row[choice] + noise[i, choice] > row[best] + noise[i, best]:
                    best = choice
            actions[i, entry] = best - first
            first += groups[entry]
    return actions


@twtl.kernel
def clipped_loss(
    outputs: Floats,
    picks: Ints,
    steps: tuple[Floats, Floats, Floats, Floats, Floats],
    groups: Ints,
    clip: float,
    entropy_weight: float,
    figures: Floats,
) -> Floats:
    """The gradient of PPO's loss (eq. 11) by the actor's and the critic's outputs (2, n, width).

    `steps` holds a rollout's offline rows, actions, log-densities, advantages and value targets, of
    which these are the rows `picks`. The sums of the value loss, the entropy, the divergence from
    the old policy and the number of clipped steps are added to `figures`.
    """
    offline, actions, old_density, advantages, targets = steps
    gradient = np.zeros_like(outputs)
    share = 1 / len(picks)
    for i, pick in enumerate(picks):
        row, slope, advantage = outputs[0, i], gradient[0, i], advantages[pick]
        change = _mixture(row, offline[pick], actions[pick], groups, slope) - old_density[pick]
        ratio = math.exp(min(change, MOST_LOG_RATIO))
        clipped = ratio > 1 + clip if advantage > 0 else ratio < 1 - clip
        factor = 0.0 if clipped else -share * ratio * advantage
        for column in range(len(slope)):
            slope[column] *= factor
        error = outputs[1, i, 0] - targets[pick]
        gradient[1, i, 0] = share * error
        figures[0] += 0.5 * error * error
        figures[1] += _entropy(row, groups, -share * entropy_weight, slope)
        figures[2] += ratio - 1 - change
        figures[3] += clipped
    return gradient


def restrict(rows: Floats, legal: Mask) -> Floats:
    """Rule out, in place, what a mask (n, choices) forbids. An empty one forbids nothing."""
    if legal.size and rows.size:
        rows[:, : legal.shape[1]][~legal] = ILLEGAL
    return rows


def alpha_of(rows: Floats) -> Floats:
    """The online policy's share of the mixture, of shape (n,)."""
    alpha: Floats = 0.5 + 0.5 * np.tanh(0.5 * GATE_GAIN * rows[:, -1])
    return alpha
