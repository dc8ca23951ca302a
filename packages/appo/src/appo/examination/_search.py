"""Falsification: looking for the options of the environment under which a policy fails."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from appo._errors import AppoError, require
from appo.environment._problem import Problem
from appo.examination._attempts import Attempt, attempts_of, worst_first
from appo.examination._episodes import Seat, repeat
from appo.examination._failures import Failure, failure_of
from appo.examination._subject import Subject, settings_text

Ranges = Mapping[str, Sequence[float] | Set[Any]]
"""For each option, its (low, high), or the set of its values."""
_FAR = 1e9
"""The optimiser takes no infinity."""
_MOST_REPEATS = 5


@dataclass(frozen=True)
class Trial:
    """One episode of a search. If the task repeats, the figures are of its worst attempt."""

    env_options: dict[str, Any]
    seed: int
    satisfied: bool
    robustness: float
    time_to_spare: float


@dataclass(frozen=True)
class Search:
    """What a search tried, and what it found."""

    env_options: dict[str, Any]
    """The setting of the counter-example or, without one, of the least robust episode."""
    counter_example: Failure | None
    """The least robust failure that failed in the same way when it was played again."""
    trials: tuple[Trial, ...]

    def __str__(self) -> str:
        failed = [number for number, x in enumerate(self.trials, 1) if not x.satisfied]
        setting, tried = settings_text(self.env_options), len(self.trials)
        if found := self.counter_example:
            return (
                f"{len(failed):,} of {tried:,} settings failed, first at trial {failed[0]:,}. "
                f"The worst was {setting}, with a robustness of {found.robustness:.3g}, and its "
                f"seed {found.seed} repeats it:\n  {found.reason}"
            )
        spans = []
        for name in self.env_options:
            values = [trial.env_options[name] for trial in self.trials]
            if all(isinstance(value, float) for value in values):
                spans.append(f"{name} from {min(values):.4g} to {max(values):.4g}")
            else:
                spans.append(f"{name} of {', '.join(sorted(set(map(repr, values))))}")
        text = f"No counter-example in {tried:,} settings, with {' and '.join(spans)}. "
        if failed:
            text += (
                f"{len(failed):,} failed, and the worst did not repeat: the environment or the "
                "policy has a randomness or a memory that no seed sets. "
            )
        least = min(trial.robustness for trial in self.trials)
        return f"{text}The least robustness was {least:.3g}, at {setting}."


def check_ranges(subject: Subject, ranges: Ranges) -> None:
    """Refuse a range that is none, or an end or a value that the environment does not take."""
    require("optuna", "optuna")
    if not ranges:
        raise AppoError("There is nothing to search. Give the range of at least one option.")
    for name, span in ranges.items():
        pair = isinstance(span, Sequence) and len(span) == 2
        numbers = pair and all(isinstance(end, Real) and math.isfinite(end) for end in span)
        if not (span if isinstance(span, Set) else numbers and span[0] < span[1]):
            raise AppoError(
                f"The range of {name} is {span!r}. Give two finite numbers, the lower first, or a "
                "set of values."
            )
    values = {name: _values(span) for name, span in ranges.items()}
    for index in range(max(map(len, values.values()))):
        subject.under({name: own[index % len(own)] for name, own in values.items()})


def find_weakness(
    subject: Subject, ranges: Ranges, trials: int, rng: np.random.Generator
) -> tuple[Search, Attempt]:
    """Play an episode under each of `trials` settings, and give the worst attempt too."""
    import optuna

    seed = int(rng.integers(2**31))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        tried: list[tuple[dict[str, Any], Attempt]] = []
        for _ in range(trials):
            asked = study.ask()
            options = {name: _suggested(asked, name, span) for name, span in ranges.items()}
            tried.append((options, attempt := try_setting(subject, options, Seat.alone(rng))))
            study.tell(asked, _safety(subject.judged, attempt))
    finally:
        optuna.logging.set_verbosity(verbosity)
    record = tuple(
        Trial(options, x.seat.seed, x.cause is None, x.robustness, 0 - x.relaxation)
        for options, x in tried
    )
    tried.sort(key=lambda pair: (pair[1].cause is None, pair[1].robustness))
    for options, attempt in tried[:_MOST_REPEATS]:
        if attempt.cause and _same(attempt, try_setting(subject, options, attempt.seat)):
            return Search(options, failure_of(subject.judged, attempt), record), attempt
    return Search(tried[0][0], None, record), tried[0][1]


def try_setting(subject: Subject, options: Mapping[str, Any], seat: Seat) -> Attempt:
    """The worst attempt of one episode under these options."""
    played = repeat(subject.under(options), seat)
    if not (attempts := attempts_of(subject.judged, [played])):
        raise AppoError(f"With {settings_text(options)}, an episode ended before any verdict.")
    return worst_first(attempts)[0]


def _safety(problem: Problem, attempt: Attempt) -> float:
    """What the optimiser lowers. It comes near zero with the robustness or the time to spare."""
    if attempt.cause:
        return max(attempt.robustness, -_FAR)
    # A stage that ends as soon as it crosses a threshold leaves a robustness that is only noise.
    at_once = problem.formula.semantics == "eager" and len(problem.stage_names) > 1
    spare = min(max(1 - attempt.relaxation, 1), problem.attempt_steps)
    return spare * (1 if at_once else min(attempt.robustness, _FAR))


def _values(span: Sequence[float] | Set[Any]) -> list[Any]:
    return sorted(span, key=repr) if isinstance(span, Set) else [float(end) for end in span]


def _suggested(trial: Any, name: str, span: Sequence[float] | Set[Any]) -> Any:
    values = _values(span)
    if isinstance(span, Set):
        return values[trial.suggest_categorical(name, range(len(values)))]
    return trial.suggest_float(name, *values)


def _same(one: Attempt, other: Attempt) -> bool:
    return (one.cause, one.robustness) == (other.cause, other.robustness)
