"""Where a task's signals come from: the observation, `info`, or a function of the two."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import twtl
from appo._arrays import Array, Mask, Signals
from appo._errors import AppoError, blaming, suggest
from appo.environment._spaces import Observations, Part
from appo.tasks._task import Task, imported

_ENTRY = re.compile(r"\s*(.+?)\s*\[\s*(-?\d+(?:\s*,\s*-?\d+)*)\s*\]\s*")
_VECTORS = " A formula reads a vector by an index, as in v[0], or inside norm()."


class Place(NamedTuple):
    """Some numbers of an observation."""

    part: Part
    columns: list[int]


class Sources:
    """Reads the signals of some formulas. A name that the task gives hides a Dict's key."""

    def __init__(self, task: Task, layout: Observations, formulas: Sequence[twtl.Formula]) -> None:
        self._task, self._layout = task, layout
        self.names = tuple(dict.fromkeys(name for phi in formulas for name in phi.signals))
        self.vectors = {name for phi in formulas for name in phi.vector_signals}
        self.words = {name for phi in formulas for name in phi.word_signals}
        self._keyed = {p.name: Place(p, list(range(p.size))) for p in layout.parts if p.name}
        self._given = self._named()
        self.offered = {k: v for k, v in self._keyed.items() if k not in task.info} | self._given
        """Every signal that the observation has."""
        self.observed = {name: self.offered[name] for name in self.names if name in self.offered}
        """Those of them that are read."""

    def check(self) -> None:
        """Refuse names that clash, and signals that nothing gives."""
        task = self._task
        for name, count in Counter((*task.observation, *task.info, *task.predicates)).items():
            if count > 1 and name != "_":
                raise AppoError(
                    f"The name {name!r} stands twice among the task's signals and predicates."
                )
        for name in self.names:
            if task.signals is None and name not in (*self.offered, *task.info):
                raise self._unknown(name, task.info)

    def read(self, observation: Any, info: dict[str, Any], count: int) -> Signals:
        """The signals of a batch of steps, each of shape (count,), or (count, k) for a vector."""
        signals = {}
        for part, columns in self._reads.items():
            rows = part.of(observation).reshape(count, -1)
            for name, column in columns.items():
                signals[name] = rows[:, column]
        others = {name: entry(info, name) for name in self._task.info}
        if self._task.signals is not None:
            others |= self.computed(observation, info)
        if not others and len(signals) == len(self.names):
            return signals
        for name in self.names:
            if name in others:
                signals[name] = self._shaped(name, others[name], count)
            elif name not in signals:
                raise (
                    self._misread(name) if name in self.observed else self._unknown(name, [*others])
                )
        return signals

    def computed(self, observation: Any, info: dict[str, Any]) -> Mapping[str, Any]:
        """What the task's function gives."""
        if self._task.leave_out:
            # As in demonstrations, which do not keep those entries.
            observation = self._layout.assemble([p.of(observation) for p in self._layout.arrays])
        with blaming("The task's signals(observations, infos), given a batch,"):
            computed = self._function(observation, info)
        if not isinstance(computed, Mapping):
            raise AppoError(
                f"The task's signals gave {type(computed).__name__}, and not arrays by name."
            )
        return computed

    def number_names(self) -> list[str]:
        """What to call each number of the flattened observation."""
        names = {}
        for name, (part, columns) in (*self._keyed.items(), *self._given.items()):
            for index, column in enumerate(columns):
                names[part, column] = f"{name}[{index}]" if len(columns) > 1 else name
        if isinstance(self._task.observation, Mapping) or not self._task.observation:
            return [names.get(place, f"obs{i}") for i, place in enumerate(self._layout.places)]
        return list(self._task.observation)

    @cached_property
    def _reads(self) -> dict[Part, dict[str, int | list[int]]]:
        """For each part of the observation, the columns of the signals that lie in it."""
        reads: dict[Part, dict[str, int | list[int]]] = {}
        for name, (part, columns) in self.observed.items():
            if name in self.vectors or (len(columns) == 1 and name not in self.words):
                reads.setdefault(part, {})[name] = columns if name in self.vectors else columns[0]
        return reads

    @cached_property
    def _function(self) -> Any:
        return imported(self._task.signals, "signals")

    def _named(self) -> dict[str, Place]:
        given, size = self._task.observation, self._layout.size
        if isinstance(given, Mapping):
            return {name: self._place(name, where) for name, where in given.items()}
        if given and len(given) != size:
            raise AppoError(
                f"The task's observation has {len(given)} names, and the environment's "
                f"observation has {size} numbers. Give one name for each, or name a few by "
                "index, as in observation = { x = 0 }."
            )
        return {name: self._place(name, index) for index, name in enumerate(given)}

    def _place(self, name: str, where: Any) -> Place:
        """What an index, a list of indices or a text `key[index]` stands for."""
        places, start = self._layout.places, f"The task's observation puts {name!r} at {where!r}"
        if isinstance(where, str):
            key, indices = text.groups() if (text := _ENTRY.fullmatch(where)) else ("", "")
            if key not in self._keyed:
                hint = suggest(key, self._keyed) if key else "Write an index, or 'key[index]'."
                raise AppoError(f"{start}, which is no entry of a Dict. {hint}")
            part, index = self._keyed[key].part, tuple(map(int, indices.split(",")))
            try:
                grid = np.arange(part.size).reshape(part.shape)
                return Place(part, np.ravel(grid[index]).tolist())
            except (IndexError, OverflowError):
                raise AppoError(f"{start}, and {key} has the shape {part.shape}.") from None
        try:
            parts, columns = zip(*(places[index] for index in np.ravel(where)), strict=True)
        except (IndexError, TypeError, ValueError):
            raise AppoError(f"{start}, and the indices are 0 to {len(places) - 1}.") from None
        if len(set(parts)) > 1:
            raise AppoError(f"{start}, and a vector must lie in one array of the observation.")
        return Place(parts[0], list(columns))

    def _shaped(self, name: str, values: Any, count: int) -> Array:
        array = plain_array(values)
        if name in self.vectors and array.shape[:1] == (count,) and array.dtype.kind in "biuf":
            return array.reshape(count, -1)
        if name in self.words and array.size == count and array.dtype.kind in "US":
            return array.reshape(count)
        if name not in self.vectors and name not in self.words:
            return numbers(array, f"The signal {name!r}", count)
        wanted = "a word" if name in self.words else "a row of numbers"
        raise AppoError(
            f"The signal {name!r} must be {wanted} for each of {count} environments, "
            f"and is {array.dtype} of shape {array.shape}."
        )

    def _misread(self, name: str) -> AppoError:
        if name in self.words:
            return AppoError(
                f"The signal {name!r} must be a word, and the observation has numbers."
            )
        return AppoError(
            f"The signal {name!r} has {len(self.observed[name].columns)} numbers.{_VECTORS}"
        )

    def _unknown(self, name: str, others: Sequence[str]) -> AppoError:
        if known := [*self.offered, *others]:
            hint = suggest(name, [*known, *self._task.predicates])
        else:
            hint = "Name the observation's numbers with `observation`, or give `info` or `signals`."
        return AppoError(f"The task reads the unknown signal {name!r}. {hint}")


class Past:
    """The latest samples of n episodes, in which `prev` can look back."""

    def __init__(self, lookback: int) -> None:
        self._lookback = lookback
        self._traces: Signals = {}

    def extend(self, signals: Signals, first: Mask) -> Signals:
        """Traces (n, lookback + 1) that end with this sample, which may be an episode's `first`."""
        for name, values in signals.items():
            fresh = values[:, None].repeat(self._lookback + 1, axis=1)
            trace = np.concatenate([self._traces.get(name, fresh)[:, 1:], fresh[:, :1]], axis=1)
            trace[first] = fresh[first]
            self._traces[name] = trace
        return dict(self._traces)

    def at_end(self, state: twtl.Formula) -> twtl.Formula:
        """The formula that reads a state at the last sample of those traces."""
        return twtl.within(state, self._lookback, self._lookback)


def entry(info: dict[str, Any], name: str) -> Any:
    """An entry of a batch of infos, which every environment must have given."""
    if name not in info:
        hint = suggest(name, [key for key in info if not key.startswith("_")])
        raise AppoError(f"The environment's info has no entry {name!r}. {hint}")
    # Gymnasium fills in zeros for the environments that gave no such entry.
    if not np.all(info.get(f"_{name}", True)):
        raise AppoError(f"The environment's info lacks {name!r} on some steps. Give it on each.")
    return info[name]


def plain_array(values: Any) -> Array:
    """An array of numbers or of text, if that is what its objects are."""
    array = np.asarray(values)
    if array.dtype == object:
        with suppress(ValueError):  # Lists of several lengths.
            return np.array(array.tolist())
    return array


def numbers(values: Any, what: str, count: int) -> Array:
    """One number for each environment."""
    array = plain_array(values)
    if array.size != count or array.dtype.kind not in "biuf":
        several = array.shape[:1] == (count,) and array.dtype.kind in "biuf"
        raise AppoError(
            f"{what} must be one number for each of {count} environments, "
            f"and is {array.dtype} of shape {array.shape}." + _VECTORS * several
        )
    return array.reshape(count)
