"""Where rollouts are collected: in this process, or in shares on other cores and machines."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from appo._errors import AppoError
from appo._machine import Machine
from appo._workers import LOST, cluster, processes, shipped
from appo.environment._problem import Problem
from appo.learning._rollout import Rollout
from appo.play._arena import Arena
from appo.policy._policy import OfflinePolicy, Policy
from appo.reward._shaping import Shaping

Work = Callable[[Arena, Policy, np.random.Generator, slice], Rollout]
"""Collects one rollout in an arena that holds the given slice of the run's environments."""
Gather = Callable[[Work, Policy], Rollout]

_Calls = Callable[[list[Callable[..., Any]]], list[Any]]
_START_SECONDS = 600


@contextmanager
def collectors(
    problem: Problem,
    count: int,
    rng: np.random.Generator,
    machine: Machine,
    shaping: Shaping | None,
) -> Iterator[Gather]:
    """Open `count` environments, and give a function that gathers one rollout from all of them."""
    if machine.collectors is None and machine.ray is None:
        with Arena.open(problem, count, rng, machine, shaping) as arena:
            yield lambda work, policy: work(arena, policy, rng, slice(None))
        return

    with ExitStack() as stack:
        if machine.ray is None:
            shares = min(machine.collectors or 1, count)
            call = stack.enter_context(_here(shares))
        else:
            ray = stack.enter_context(cluster(machine.ray))
            shares = min(machine.collectors or int(ray.cluster_resources().get("CPU", 1)), count)
            call = stack.enter_context(_on_ray(ray, shares))
        edges = [slice(*e) for e in pairwise(count * i // shares for i in range(shares + 1))]
        unopened = list(zip(edges, rng.spawn(shares), strict=True))
        alone = replace(machine, threads=1, device="cpu")

        def gather(work: Work, policy: Policy) -> Rollout:
            if unopened:
                # The frozen parts travel once and together, for they may share a network.
                frozen: dict[str, Any] = {
                    "problem": problem,
                    "shaping": shaping,
                    "offline": policy.offline,
                }
                opener = partial(_Share.open, machine=alone, **frozen)
                call([shipped(partial(opener, envs=envs, rng=own)) for envs, own in unopened])
                unopened.clear()
            online = copy.copy(policy)
            online.offline = None
            job = shipped(partial(_Share.collect, work=work, policy=online))
            return Rollout(*map(_joined, zip(*call([job] * shares), strict=True)))

        yield gather
        if not unopened:
            call([_Share.close] * shares)


class _Share:
    """The environments of one collector, which live on from one rollout to the next."""

    def apply(self, function: Callable[["_Share"], Any]) -> Any:
        return function(self)

    def open(
        self,
        problem: Problem,
        envs: slice,
        rng: np.random.Generator,
        machine: Machine,
        shaping: Shaping | None,
        offline: OfflinePolicy | None,
    ) -> None:
        torch.set_num_threads(1)
        threadpool_limits(1, "blas")
        self._envs, self._rng, self._offline = envs, rng, offline
        self._arena = Arena.open(problem, envs.stop - envs.start, rng, machine, shaping)

    def collect(self, work: Work, policy: Policy) -> Rollout:
        policy.offline = self._offline
        return work(self._arena, policy, self._rng, self._envs)

    def close(self) -> None:
        self._arena.backend.close()


_SHARE_OF_THIS_PROCESS = _Share()


def _apply(function: Callable[[_Share], Any]) -> Any:
    return function(_SHARE_OF_THIS_PROCESS)


@contextmanager
def _here(count: int) -> Iterator[_Calls]:
    def call(functions: list[Callable[..., Any]]) -> list[Any]:
        try:
            futures = [pool.submit(_apply, f) for pool, f in zip(pools, functions, strict=True)]
            return [future.result() for future in futures]
        except BrokenProcessPool:
            raise AppoError(LOST) from None

    with ExitStack() as stack:
        pools = [stack.enter_context(processes(1)) for _ in range(count)]
        yield call


@contextmanager
def _on_ray(ray: Any, count: int) -> Iterator[_Calls]:
    def call(functions: list[Callable[..., Any]], seconds: float | None = None) -> list[Any]:
        stored = {f: ray.put(f) for f in set(functions)}
        calls = [a.apply.remote(stored[f]) for a, f in zip(actors, functions, strict=True)]
        try:
            return list(ray.get(calls, timeout=seconds))
        except ray.exceptions.GetTimeoutError:
            raise AppoError(f"The cluster has found no room for {count} collectors.") from None
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise AppoError("A collector on the Ray cluster has died.") from error

    remote = ray.remote(num_cpus=1)(_Share)
    actors = [remote.remote() for _ in range(count)]
    try:
        call([id] * count, _START_SECONDS)
        yield call
    finally:
        for actor in actors:
            ray.kill(actor)


def _joined(parts: tuple[Any, ...]) -> Any:
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts)
