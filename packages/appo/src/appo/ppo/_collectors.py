"""Where rollouts are collected: in this process, or in shares on other cores and machines."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from appo._setup import Setup
from appo._workers import residents, shipped
from appo.play._arena import Arena
from appo.policy._policy import OfflinePolicy, Policy
from appo.ppo._rollout import Collection, Rollout
from appo.reward._shaping import Shaping

Gather = Callable[[Collection, Policy], Rollout]
_share: tuple[Arena, OfflinePolicy | None, slice, np.random.Generator]
"""What this process keeps from one rollout to the next, if it is a collector."""


@contextmanager
def collectors(setup: Setup, rng: np.random.Generator, shaping: Shaping | None) -> Iterator[Gather]:
    """Open a run's environments, and give a function that gathers one rollout from all of them."""
    problem, count, machine = setup.problem, setup.settings.envs, setup.machine
    if machine.collectors is None and machine.ray is None:
        with Arena.open(problem, count, rng, machine, shaping) as arena:
            yield lambda collection, policy: collection.run(arena, policy, rng, slice(None))
        return

    with residents(machine, most=count) as (shares, call):
        edges = [slice(*e) for e in pairwise(count * i // shares for i in range(shares + 1))]
        unopened = list(zip(edges, rng.spawn(shares), strict=True))
        alone = replace(machine, threads=1, device="cpu")
        opener = partial(Arena.open, problem, machine=alone, shaping=shaping)

        def gather(collection: Collection, policy: Policy) -> Rollout:
            if unopened:
                # The frozen parts travel once and together, for they may share a network.
                call([shipped(partial(_open, opener, policy.offline, *own)) for own in unopened])
                unopened.clear()
            online = copy.copy(policy)
            online.offline = None
            parts = call([shipped(partial(_collect, collection, online))] * shares)
            return Rollout.beside(parts)

        yield gather
        if not unopened:
            call([_close] * shares)


def _open(opener: Any, offline: Any, envs: slice, rng: np.random.Generator) -> None:
    global _share
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    _share = (opener(envs.stop - envs.start, rng), offline, envs, rng)


def _collect(collection: Collection, policy: Policy) -> Rollout:
    arena, policy.offline, envs, rng = _share
    return collection.run(arena, policy, rng, envs)


def _close() -> None:
    _share[0].backend.close()
