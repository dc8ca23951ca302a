"""Trials before training: of random play, and of the offline policy against that."""

from functools import partial
from typing import NamedTuple

import numpy as np

from appo._arrays import Floats
from appo._setup import Setup
from appo.demonstrations._datasets import read_demonstrations
from appo.demonstrations._demonstrations import TRIAL_ENVS, TRIAL_STEPS, Recorder, random_play
from appo.demonstrations._replay import Experience, replay
from appo.play._arena import Arena
from appo.policy._policy import OfflinePolicy
from appo.prior._actors import as_actor, resolve_offline
from appo.reward._shaping import Shaping

_LEAST_LEAD = 0.02


class Trials(NamedTuple):
    """What was seen of the task. Each play is replayed once, with guidance as its shaping."""

    scales: Floats
    """The sizes of the predicates' margins under random play."""
    random: Experience
    steps: int
    """The environment steps that all this took."""
    shown: Experience | None = None
    """The demonstrations."""
    dropped: bool = False
    """Whether the screen found them no better than random play."""
    offline: OfflinePolicy | None = None
    """The task's offline policy, if it can stand in the mixture as it is."""


def run_trials(setup: Setup, rng: np.random.Generator) -> Trials:
    """Play at random, and then record or read the demonstrations if the settings use them."""
    problem, settings, machine = setup
    task, count = problem.task, min(TRIAL_ENVS, settings.envs)
    trial, whole = (min(n, settings.steps // 4) for n in (TRIAL_STEPS, settings.offline_steps))
    wandering, scales = random_play(problem, count, trial, rng, machine)
    judged = partial(replay, problem, shaping=Shaping(scales))
    random = judged(wandering)
    if not settings.uses_offline:
        return Trials(scales, random, len(wandering))
    if task.demonstrations is not None:
        shown = judged(read_demonstrations(task.demonstrations, problem))
        dropped = bool(settings.screen) and not _beats_chance(shown, random)
        return Trials(scales, random, len(wandering), shown, dropped)
    offline = resolve_offline(task.offline)
    with Arena.open(problem, count, rng, machine) as arena:
        recorder = Recorder(arena, as_actor(offline, problem, rng))
        first = judged(recorder.until(min(trial, whole))) if settings.screen else None
        dropped = first is not None and not _beats_chance(first, random)
        shown = first if first and dropped else judged(recorder.until(whole))
    own = offline if isinstance(offline, OfflinePolicy) else None
    return Trials(scales, random, len(wandering) + len(shown.source), shown, dropped, own)


def _beats_chance(shown: Experience, random: Experience) -> bool:
    """Whether the shown episodes earn more reward and guidance than random ones could have."""

    def scores(lived: Experience) -> tuple[Floats, Floats]:
        firsts = lived.steps == 0
        every = lived.returns(lived.rewards + lived.shaping, 1.0)[firsts]
        return every, every[lived.whole[firsts]] if lived.whole.any() else every

    # Those that were cut short may be a policy's best or may have earned too little yet, so it
    # gets the benefit of the doubt.
    own, by_chance = max(scores(shown), key=lambda totals: totals.mean()), scores(random)[1]
    error = by_chance.std() * np.sqrt(1 / len(own) + 1 / len(by_chance))
    return bool(own.mean() - by_chance.mean() > _LEAST_LEAD + 1.5 * error)
