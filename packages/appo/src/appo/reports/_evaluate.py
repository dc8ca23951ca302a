"""A finished run's policy, put to the test."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from appo._atomic import check_new
from appo._errors import AppoError
from appo._machine import Machine
from appo.examination import _episodes
from appo.examination._attempts import Spread, attempts_of, count_causes, worst_first
from appo.examination._deadlines import (
    PLOT_SUFFIXES,
    count_deadlines,
    plot_curve,
    success_by_shift,
    timetable_note,
)
from appo.examination._episodes import Seat
from appo.examination._failures import check_folder, failure_of, write_failures
from appo.examination._search import Ranges, check_ranges, find_weakness
from appo.examination._subject import Subject, task_to_play
from appo.networks._device import placed
from appo.reports._evaluation import Evaluation, evaluation_of
from appo.reports._video import check_camera, check_video, film
from appo.tasks._task import Task


def evaluate(
    run: str | Path,
    task: str | Path | Task | None = None,
    *,
    episodes: int = 200,
    greedy: bool = False,
    seed: int = 0,
    trust: bool = False,
    formula: str | None = None,
    define: Mapping[str, str] | None = None,
    env_options: Mapping[str, Any] | None = None,
    search: Ranges | None = None,
    trials: int = 100,
    repeat: int | None = None,
    failures: str | Path | None = None,
    keep: int = 10,
    plot: str | Path | None = None,
    video: str | Path | None = None,
    worst: bool = False,
    machine: Machine | None = None,
) -> Evaluation:
    """Play a run's policy for fresh episodes, and say how often it fails and why.

    Args:
        task: The run's task, or a variant with another environment. Nothing that a run's files
            name is imported, so a task that names code or has `env_options` must be given.
        trust: Take such a task from the run's files after all.
        formula: The rule to judge by. The policy still sees the progress of its own.
        define: Predicates for that rule, beside the task's or in their place.
        env_options: Options of the environment, beside the task's or in their place.
        search: For some of those options, a (low, high) or a set of values. One episode is played
            under each of `trials` settings, and then the `episodes` under the worst.
        repeat: The seed of a failure, whose episode alone is played again.
        failures: A new folder for the `keep` worst failures, as CSV files.
        plot: A new PNG, SVG or PDF file, for success against the deadline.
        video: A new GIF or MP4 file. It shows the repeated episode or the worst of a search, and
            otherwise one more episode or, with `worst`, the worst that was played.
    """
    if episodes < 1 or seed < 0:
        raise AppoError("There must be at least one episode, and the seed must be zero or more.")
    if trials < 1 or keep < 1:
        raise AppoError(f"trials and keep must be positive, and are {trials} and {keep}.")
    if worst and video is None:
        raise AppoError("worst chooses the episode to film, so give a video too.")
    if repeat is not None and search is not None:
        raise AppoError("A repeat needs no search. Give its setting as options of the environment.")
    changed, overtime = dict(env_options or {}), plot is not None
    for name in changed.keys() & (search or {}):
        raise AppoError(f"The option {name} is both set and searched. Give one of the two.")
    seat = None if repeat is None else Seat.of(repeat)
    _check_paths(*(None if path is None else Path(path) for path in (failures, plot, video)))
    task = task_to_play(Path(run), task, trust=trust)
    machine = machine or Machine(device="cpu")
    subject = Subject.of(Path(run), task, (formula, define or {}), greedy, machine).under(changed)
    problem, rng = subject.judged, np.random.default_rng(seed)
    if plot is not None and not count_deadlines(problem):
        raise AppoError(f"There is no deadline to plot against in {problem.task.formula}.")
    if search is not None:
        check_ranges(subject, search)
    if video is not None:
        check_camera(subject, again=worst or seat is not None or search is not None)

    with placed(subject.own, machine):
        found, suspects = None, []
        if search is not None:
            found, attempt = find_weakness(subject, search, trials, rng)
            subject, suspects = subject.under(found.env_options), [attempt]
            changed |= found.env_options
        if seat is None:
            played = list(_episodes.play(subject, episodes, rng, overtime=overtime))
        else:
            played = [_episodes.repeat(subject, seat, overtime=overtime)]
        attempts = attempts_of(problem, played)
        suspects += worst_first(attempts)
        failed = [attempt for attempt in suspects if attempt.cause][:keep]
        if failures is None:
            listed = tuple(failure_of(problem, attempt) for attempt in failed)
        else:
            listed = write_failures(problem, failed, Path(failures), changed)
        curve = success_by_shift(problem, attempts, overtime=overtime)
        if plot is not None:
            plot_curve(problem, curve, Path(plot))
        if video is not None:
            shown = suspects[0] if suspects and (worst or found or seat) else None
            film(subject, shown or seat or Seat.alone(rng), Path(video))
    spare = [-x.relaxation for x in attempts if x.cause is None and curve]
    return replace(
        evaluation_of(problem, [one.episode for one in played]),
        causes=count_causes(attempts),
        robustness=Spread.of([attempt.robustness for attempt in attempts]),
        time_to_spare=Spread.of(spare),
        fixed_timetable=bool(timetable_note(problem)),
        success_by_shift=curve,
        failures=listed,
        search=found,
    )


def _check_paths(failures: Path | None, plot: Path | None, video: Path | None) -> None:
    if failures is not None:
        check_folder(failures)
        if failures.resolve() in [path.resolve() for path in (plot, video) if path]:
            raise AppoError(f"{failures} can't be both a folder of failures and a file.")
    if plot is not None:
        check_new(plot, PLOT_SUFFIXES)
    if video is not None:
        check_video(video)
