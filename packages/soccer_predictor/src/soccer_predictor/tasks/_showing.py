"""An episode of a trained agent, to look at."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

import appo
from soccer_predictor._arrays import Array
from soccer_predictor.engine._environment import PassingGames
from soccer_predictor.game._frames import Frames

_MOST_EPISODES = 50


class Showing(NamedTuple):
    frames: Frames
    number: int
    """How many episodes were played, up to this one."""
    satisfied: bool


def show(run: Path) -> Showing:
    """The first episode that meets the run's task, or else the last. Of a repeating task, any."""
    agent = appo.load(run, seed=0)
    task = agent.problem.task
    with closing(PassingGames(**task.env_options, count=1, seed=0)) as games:
        for number in range(1, _MOST_EPISODES + 1):
            shown = Showing(_episode(agent, games), number, bool(agent.verdict))
            if shown.satisfied or task.mode != "once":
                break
    return shown


def _episode(agent: appo.Agent, games: PassingGames) -> Frames:
    agent.reset()
    observation, ended, seen = games.reset(np.ones(1, bool)), False, []
    info: dict[str, Array] = {}
    while True:
        seen.append(games.frames)
        action = agent(*({k: v[0] for k, v in batch.items()} for batch in (observation, info)))
        if ended or (agent.problem.task.mode == "once" and agent.verdict is not None):
            return Frames.join(seen)
        observation, _, terminated, truncated, info = games.step(np.array([action]))
        ended = terminated[0] or truncated[0]
