"""Summaries of a few runs, as Agarwal et al. (2021) advise."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from appo._arrays import Floats, Ints

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A statistic, with its 95% percentile bootstrap interval."""

    value: Any
    low: Any
    high: Any

    def show(self, form: str) -> str:
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


def interquartile_mean(samples: Floats) -> Estimate:
    """The mean of the middle half along the first axis, which runs over seeds."""
    trimmed = stats.trim_mean(samples[_resamples(len(samples), 0)], 0.25, axis=1)
    return Estimate(stats.trim_mean(samples, 0.25), *np.percentile(trimmed, (2.5, 97.5), axis=0))


def ratio_of_medians(ours: Floats, theirs: Floats) -> Estimate:
    """For two arrays (tasks, seeds), the geometric mean over tasks of the ratio of their medians.

    The interval resamples the seeds of each task and method by themselves.
    """
    logs = []
    for place, seeds in enumerate([*ours, *theirs]):
        picks = np.vstack([np.arange(len(seeds)), _resamples(len(seeds), place)])
        logs.append(np.log(np.median(seeds[picks], axis=1)))
    ratios = np.exp(np.mean(logs[: len(ours)], axis=0) - np.mean(logs[len(ours) :], axis=0))
    return Estimate(ratios[0], *np.percentile(ratios[1:], (2.5, 97.5)))


def _resamples(count: int, seed: int) -> Ints:
    return np.random.default_rng(seed).integers(count, size=(_RESAMPLES, count))
