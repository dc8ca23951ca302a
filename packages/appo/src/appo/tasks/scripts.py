"""The built-in tasks' offline policies. Each has a flaw on purpose, and mostly fails its task.

A script takes a batch of observations. With `rng` it acts with its noise, and without it greedily.
"""

import numpy as np
from numpy.random import Generator

from appo._arrays import Array, Floats, Ints


def _noisy(values: Floats, spread: float, rng: Generator | None) -> Floats:
    return values if rng is None else values + rng.normal(0, spread, values.shape)


def _fly(observation: Floats, climb: Floats, aim: float, rng: Generator | None) -> Array:
    """The lander's engine that brings its vertical speed to `climb`, and its x towards `aim`."""
    x, _, vx, vy, angle, spin, left_leg, right_leg = observation.T
    lean = np.clip(0.5 * (x - aim) + vx, -0.3, 0.3)
    turn = _noisy(lean - angle - spin, 0.03, rng)
    lift = _noisy(climb - vy, 0.03, rng)
    engine = np.select([lift > np.abs(turn), turn < -0.04, turn > 0.04], [2, 3, 1], 0)
    return np.where(left_leg + right_leg > 0, 0, engine)


def lunar_lander(observation: Floats, stage: Ints, rng: Generator | None) -> Array:
    """Imprecise: it hovers at the edge of the band, and aims beside the pad."""
    y = observation[:, 1]
    climb = np.where(stage == 0, np.clip(1.5 * (1.02 - y), -0.5, 0.3), -0.1 - 0.5 * y)
    return _fly(observation, climb, 0.42, rng)


def lunar_lander_4(observation: Floats, stage: Ints, rng: Generator | None) -> Array:
    """Good until the last stage, where it comes down too slowly to meet the deadline."""
    y = observation[:, 1]
    sink = np.where(stage == 2, -0.3, -0.2 * y + 0.022)
    climb = np.where(stage < 2, np.clip(1.5 * (0.9 - y), -0.5, 0.3), sink)
    return _fly(observation, climb, 0.0, rng)


def pendulum(observation: Floats, rng: Generator | None) -> Floats:
    """Good at the swing-up, but too weak at the top to stay there."""
    cos, sin, speed = observation.T
    energy = speed**2 / 30 + cos - 1
    pump = np.clip(-10 * energy * speed, -2, 2)
    return _noisy(np.where(cos > 0.9, -3 * sin - 0.3 * speed, pump), 0.3, rng)[:, None]


def inverted_pendulum(observation: Floats, stage: Ints, rng: Generator | None) -> Floats:
    """Good at the first stop, but it then heads for the middle and not for the left."""
    x, angle, speed, spin = observation.T
    aim = np.where(stage == 0, 0.4, -0.1)
    return _noisy(0.8 * (x - aim) + 6 * angle + 0.9 * speed + 1.0 * spin, 0.1, rng)[:, None]


def cart_pole(observation: Floats, rng: Generator | None) -> Array:
    """Imprecise: it balances well, and parks short of the bay."""
    x, speed, angle, spin = observation.T
    return _noisy(0.1 * (x - 0.68) + 0.25 * speed + 3 * angle + 0.6 * spin, 0.1, rng) > 0


def mountain_car(observation: Floats, rng: Generator | None) -> Array:
    """It rocks the car, but brakes whenever that gets fast on the way back."""
    speed = observation[:, 1]
    push = np.where(speed < -0.0122, 1, np.sign(_noisy(speed, 0.003, rng) + 1e-9))
    return push + 1


def two_routes(observation: Floats, stage: Ints, rng: Generator | None) -> Floats:
    """Good at reaching the northern depot, but it then cuts through the pond."""
    position, velocity = observation[:, :2], observation[:, 2:]
    aim = np.where(stage[:, None] == 0, (0.0, 0.72), (0.7, -0.2))
    return _noisy(np.clip(4 * (aim - position) - 10 * velocity, -1, 1), 0.2, rng)


def reacher(observation: Floats, rng: Generator | None) -> Floats:
    """Imprecise: it pulls the tip towards the target, too gently to be there in time."""
    cos, cos_elbow, sin, sin_elbow = observation[:, :4].T
    speeds, gap = observation[:, 6:8], observation[:, 8:10]
    forearm = np.stack([cos * cos_elbow - sin * sin_elbow, sin * cos_elbow + cos * sin_elbow], 1)
    levers = (observation[:, 4:6] + gap, 0.11 * forearm)
    pull = np.stack([r[:, 1] * gap[:, 0] - r[:, 0] * gap[:, 1] for r in levers], axis=1)
    return _noisy(10 * pull - 0.03 * speeds, 0.05, rng)
