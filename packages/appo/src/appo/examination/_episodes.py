"""Episodes that keep their signals, and that one number repeats."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple, Self

import numpy as np

from appo._arrays import Mask, Signals
from appo._errors import AppoError
from appo.environment._backends import Backend, GymnasiumBackend, make_backend
from appo.examination._subject import Subject
from appo.reward._referee import Episode, Referee

_MOST_ENVS = 50
_SEEDS = 2**30


class Seat(NamedTuple):
    """The episode of the environment `place`, of `envs` that were seeded together from `group`.

    A network's rounding depends on its batch, so only the whole group repeats an episode exactly.
    """

    group: int
    envs: int
    place: int

    @property
    def seed(self) -> int:
        return (self.group * 100 + self.envs) * 100 + self.place

    @classmethod
    def of(cls, seed: int) -> Self:
        seat = cls(seed // 10_000, seed // 100 % 100, seed % 100)
        if not (0 <= seat.group < _SEEDS and seat.place < seat.envs <= _MOST_ENVS):
            raise AppoError(f"{seed} is no episode's seed. Take one from an evaluation's failures.")
        return seat

    @classmethod
    def alone(cls, rng: np.random.Generator) -> Self:
        return cls(int(rng.integers(_SEEDS)), 1, 0)


class Played(NamedTuple):
    """One episode, as the judged task saw it."""

    seat: Seat
    episode: Episode
    signals: Signals
    """Each (T, ...). They may go on past the episode's verdict."""
    rests: bool
    """Whether it ended in the task's `absorbing`, so that the last of those samples repeats."""
    verdicts: list[tuple[int, bool]]
    """The last sample of each attempt, and whether it succeeded."""


def play(
    subject: Subject, episodes: int, rng: np.random.Generator, *, overtime: bool = False
) -> Iterator[Played]:
    """Fresh episodes. With `overtime`, one that failed goes on until twice the horizon."""
    task, backend = subject.own.task, None
    groups = -(-episodes // min(_MOST_ENVS, int(task.settings.get("envs", _MOST_ENVS))))
    count, samples = -(-episodes // groups), subject.judged.attempt_steps
    with ExitStack() as stack:
        for first in range(0, episodes, count):
            group = Seat.alone(rng).group
            if isinstance(backend, GymnasiumBackend):
                backend.seed = group
            else:
                stack.close()
                backend = make_backend(task, count, group, subject.machine)
                stack.callback(backend.close)
            seats = [Seat(group, count, place) for place in range(min(count, episodes - first))]
            yield from play_group(subject, backend, seats, (2 * samples * overtime, samples))


def repeat(subject: Subject, seat: Seat, *, overtime: bool = False) -> Played:
    """The one episode of a seat."""
    samples = subject.judged.attempt_steps
    backend = make_backend(subject.own.task, seat.envs, seat.group, subject.machine)
    with closing(backend):
        return play_group(subject, backend, [seat], (2 * samples * overtime, samples))[0]


def play_group(
    subject: Subject, backend: Backend, seats: list[Seat], until: tuple[int, int] = (0, 0)
) -> list[Played]:
    """The first episode of these seats in a back end that is seeded for their group.

    If the environment allows, a failure goes on until it has `until[0]` samples, and a success
    until `until[1]`. A verdict comes as soon as a threshold is crossed, when no margin shows yet.
    """
    group, count, _ = seats[0]
    actor = subject.policy.actor(None if subject.greedy else np.random.default_rng([group, 1]))
    own = Referee(subject.own, count)
    judge = own if subject.judged is subject.own else Referee(subject.judged, count)
    once = subject.judged.task.mode == "once"
    ended: dict[int, Episode] = {}
    verdicts: list[list[tuple[int, bool]]] = [[] for _ in range(count)]
    last: dict[int, tuple[int, bool]] = {}
    seen: list[Signals] = []
    live, needed = np.isin(range(count), [seat.place for seat in seats]), np.full(count, np.inf)
    over: Mask = np.ones(count, bool)
    while live.any():
        if over.any():
            observation = backend.reset(over)
            state = own.reset(over, observation)
            if judge is not own:
                judge.reset(over, observation)
        legal = subject.own.masks.of(state.observation, backend, count)
        step = backend.step(subject.own.actions.to_env(actor(state._replace(legal=legal))))
        ruling = own.rule(step)
        state, ruling = ruling.state, ruling if judge is own else judge.rule(step)
        sample, over = len(seen), step.terminated | step.truncated
        seen.append({name: values.copy() for name, values in ruling.signals.items()})
        for env in (live & ruling.judgement.closed).nonzero()[0].tolist():
            verdicts[env].append((sample, bool(ruling.judgement.won[env])))
        for episode in ruling.episodes:
            if live[episode.env] and episode.env not in ended:
                ended[episode.env], needed[episode.env] = episode, until[episode.success == 1]
                if once and not verdicts[episode.env]:
                    verdicts[episode.env].append((sample, False))
        for env in (live & (over | (needed <= len(seen)))).nonzero()[0].tolist():
            resting = ruling.judgement.resting
            live[env], last[env] = False, (len(seen), resting is not None and bool(resting[env]))
    # A formula of constants reads no signal, and its trace still has a length.
    tracks = {name: np.stack([row[name] for row in seen], axis=1) for name in seen[0]}
    tracks = tracks or {"": np.zeros((count, len(seen)))}

    def played(seat: Seat) -> Played:
        samples, rests = last[seat.place]
        signals = {name: values[seat.place, :samples].copy() for name, values in tracks.items()}
        return Played(seat, ended[seat.place], signals, rests, verdicts[seat.place])

    return list(map(played, seats))
