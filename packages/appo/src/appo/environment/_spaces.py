"""Observations and actions, between an environment's own form and the networks' arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

import twtl
from appo._arrays import Array, Floats, Ints, Mask
from appo._errors import AppoError, suggest

_SMALLEST_IMAGE = 16
_NO_BOUND = 1e30
"""A bound beyond this is the largest float, which stands for infinity."""


@dataclass(frozen=True)
class Part:
    """One array of an observation."""

    path: tuple[str | int, ...]
    """The keys that lead to it, in a Dict or Tuple observation."""
    shape: tuple[int, ...]
    choices: tuple[int, ...] = ()
    """For discrete entries, how many values each can take."""
    start: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        """Its keys with dots between them, or nothing if it lies in no Dict."""
        return _dotted(self.path) if str in map(type, self.path) else ""

    def of(self, observation: Any) -> Array:
        """This part of a batch of observations."""
        for key in self.path:
            observation = observation[key]
        return np.asarray(observation)


@dataclass(frozen=True)
class Observations:
    """The layout of an observation space: numbers, and at most one image."""

    parts: tuple[Part, ...]
    image: Part | None
    shown: bool
    """Whether there is an image that the learned policy sees."""

    @classmethod
    def of(
        cls,
        space: Space[Any],
        show_image: bool = True,
        like: Self | None = None,
        leave_out: Sequence[str] = (),
    ) -> Self:
        """The space's layout, which is `like` if that has the same arrays."""
        entries = [_dotted(path) for path, _ in _entries(space, ()) if path]
        for name in leave_out:
            if name not in entries:
                hint = suggest(name, entries)
                raise AppoError(f"The observation has no entry {name!r} to leave out. {hint}")
        kept = _entries(space, (), leave_out)
        leaves = [_leaf(*x) for x in kept if not isinstance(x[1], spaces.Dict | spaces.Tuple)]
        if not leaves:
            raise AppoError("Nothing is left of the observation.")
        if like is not None and like.space == {part for part, _ in leaves}:
            return like
        images = [part for part, is_image in leaves if is_image]
        if len(images) > 1:
            raise AppoError(
                "The observation has several images. Stack them, or leave_out all but one."
            )
        parts = tuple(part for part, is_image in leaves if not is_image)
        return cls(parts, images[0] if images else None, show_image and bool(images))

    @property
    def size(self) -> int:
        """How many numbers the flattened observation has, which is how many names it needs."""
        return sum(part.size for part in self.parts)

    @property
    def width(self) -> int:
        """How many inputs they make, with discrete ones coded one-hot."""
        return sum(sum(part.choices) or part.size for part in self.parts)

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Channels, height and width, all zero if there is no image."""
        if self.image is None or not self.shown:
            return (0, 0, 0)
        return self._channels_first(np.empty((0, *self.image.shape))).shape[1:]

    @property
    def arrays(self) -> tuple[Part, ...]:
        """Every part, the image included."""
        return (*self.parts, self.image) if self.image else self.parts

    @property
    def space(self) -> object:
        """Equal for two layouts of one space."""
        return set(self.arrays)

    def assemble(self, arrays: list[Array]) -> Any:
        """A batch of observations, from one array for each of `arrays`."""
        root: dict[str | int, Any] = {}
        for part, array in zip(self.arrays, arrays, strict=True):
            *branches, leaf = ("", *part.path)
            reduce(lambda node, key: node.setdefault(key, {}), branches, root)[leaf] = array
        return root[""]

    def batch(self, observation: Any) -> Any:
        """One observation, as a batch of one."""
        arrays = [part.of(observation) for part in self.arrays]
        for part, array in zip(self.arrays, arrays, strict=True):
            if array.shape != part.shape:
                raise AppoError(
                    f"One observation has the shape {part.shape}, and this has {array.shape}."
                )
        return self.assemble([array[None] for array in arrays])

    @cached_property
    def places(self) -> list[tuple[Part, int]]:
        """The part and the column of each number of the flattened observation."""
        return [(part, column) for part in self.parts for column in range(part.size)]

    def inputs(self, observation: Any) -> list[Array]:
        """Blocks of shape (n, k), of `width` columns in all."""
        blocks = []
        for part in self.parts:
            values = part.of(observation)
            values = values.reshape(len(values), -1)
            if not part.choices:
                blocks.append(values)
                continue
            for column, (count, start) in enumerate(zip(part.choices, part.start, strict=True)):
                blocks.append(values[:, column, None] == np.arange(start, start + count))
        return blocks

    @cached_property
    def codes(self) -> list[tuple[int, int | None]]:
        """For each column of `inputs`: which number it is, or which number and value it flags."""
        codes: list[tuple[int, int | None]] = []
        for number, (part, column) in enumerate(self.places):
            values = range(part.choices[column]) if part.choices else ()
            codes += [(number, part.start[column] + value) for value in values] or [(number, None)]
        return codes

    def input_names(self, names: Sequence[str]) -> list[str]:
        """What each column of `inputs` is, given a name for each number."""
        return [names[i] if value is None else f"{names[i]} == {value}" for i, value in self.codes]

    def pixels(self, observation: Any, count: int) -> Array:
        """The images of a batch, of shape (count, *image_shape)."""
        if self.image is None or not self.shown:
            return np.empty((count, 0, 0, 0), np.uint8)
        return np.array(self._channels_first(self.image.of(observation)), np.uint8, order="C")

    @staticmethod
    def _channels_first(images: Array) -> Array:
        if images.ndim == 3:
            return images[:, None]
        if images.ndim > 4:
            # Every axis of a stack but its frames' height and width becomes channels.
            axis = 1 + _frame_axes(images.shape[1:])[-1]
            images = np.moveaxis(images, (axis, axis + 1), (-2, -1))
            return images.reshape(len(images), math.prod(images.shape[1:-2]), *images.shape[-2:])
        return images.transpose(0, 3, 1, 2) if images.shape[3] < images.shape[1] else images


def _frame_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes that could be an image's height, with the next one as its width."""
    return [axis for axis, sides in enumerate(pairwise(shape)) if min(sides) >= _SMALLEST_IMAGE]


def _dotted(path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, path))


def _entries(
    space: Space[Any], path: tuple[str | int, ...], leave_out: Sequence[str] = ()
) -> Iterator[tuple[tuple[str | int, ...], Space[Any]]]:
    """A space and all that it holds, each with the keys that lead to it."""
    if _dotted(path) in leave_out:
        return
    yield path, space
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _entries(child, (*path, key), leave_out)


def _leaf(path: tuple[str | int, ...], space: Space[Any]) -> tuple[Part, bool]:
    """The part, and whether it is an image."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Part(path, space.shape or (), *_choices(space)), False
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Part(path, space.shape), space.dtype == np.uint8 and bool(_frame_axes(space.shape))
    remedy = f'Add leave_out = ["{_dotted(path)}"] to the task, or use' if path else "Use"
    raise AppoError(
        f"Observations of the kind {type(space).__name__} are not supported. "
        f"{remedy} Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
    )


def _choices(space: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape), (0,) * math.prod(space.shape)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(counts).tolist()), tuple(np.ravel(space.start).tolist())


@twtl.kernel
def _stretched(rows: Floats, numbers: Floats) -> Floats:
    assert rows.shape[1] == numbers.shape[1]
    values = np.empty(rows.shape)
    for i in range(rows.shape[1]):
        offset, scale, low, high = numbers[:, i]
        for row in range(len(rows)):
            values[row, i] = np.minimum(np.maximum(rows[row, i] * scale + offset, low), high)
    return values


@dataclass(frozen=True)
class Actions:
    """The layout of an action space.

    Inside appo an action is a row of floats: indices from 0 if it is discrete, and otherwise
    numbers in which -1 and 1 stand for the bounds.
    """

    shape: tuple[int, ...]
    dtype: str
    choices: tuple[int, ...]
    """How many values each discrete entry can take. Empty if actions are continuous."""
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, space: Space[Any]) -> Self:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            choices, start = _choices(space)
            offset, scale = np.array(start, float), np.ones(len(start))
            low, high = offset, offset + choices - 1
        elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            choices = ()
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            bounded = (low > -_NO_BOUND) & (low < high) & (high < _NO_BOUND)
            scale = np.where(bounded, high - low, 2) / 2
            offset = np.where(bounded, low + scale, np.clip(0, low, high))
            low, high = np.nan_to_num(low), np.nan_to_num(high)
        else:
            raise AppoError(
                f"Actions of the kind {space} are not supported. "
                "Use a Box of floats, Discrete, MultiDiscrete or MultiBinary."
            )
        numbers = (tuple(values.tolist()) for values in (offset, scale, low, high))
        return cls(space.shape or (), str(space.dtype), choices, *numbers)

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def width(self) -> int:
        """How many numbers describe a distribution: logits, or means and then log deviations."""
        return sum(self.choices) or 2 * self.size

    @property
    def space(self) -> object:
        """Equal for two layouts of one space."""
        return self.shape, self.dtype, self.choices, self.low, self.high

    @cached_property
    def groups(self) -> Ints:
        """`choices` as the kernels take it."""
        return np.array(self.choices, np.int64)

    @cached_property
    def numbers(self) -> Floats:
        return np.array([self.offset, self.scale, self.low, self.high])

    @cached_property
    def firsts(self) -> Ints:
        """Where each discrete entry's choices begin in a row of logits, or of a mask."""
        return np.cumsum((0, *self.choices[:-1]))

    def allowed(self, rows: Floats, legal: Mask) -> Mask:
        """Which entries of some actions (n, size) a mask (n, width) allows."""
        return np.take_along_axis(legal, self.firsts + rows.astype(int), axis=1)

    def made_legal(self, rows: Floats, legal: Mask, rng: np.random.Generator | None) -> Floats:
        """With a legal choice for each illegal one: at random or, without `rng`, the first."""
        if not legal.size:
            return rows
        scores = legal * (1 if rng is None else 1 + rng.random(legal.shape))
        others = [group.argmax(axis=1) for group in np.split(scores, self.firsts[1:], axis=1)]
        return np.where(self.allowed(rows, legal), rows, np.transpose(others)).astype(np.float32)

    def to_env(self, rows: Floats) -> Array:
        """Rows of shape (n, size) as a batch of the environment's actions."""
        values = _stretched(rows, self.numbers)
        return values.astype(self.dtype).reshape(len(rows), *self.shape)

    def from_env(
        self, actions: Any, count: int, place: Callable[[int], str] | None = None
    ) -> Floats:
        """A batch of actions as rows, clipped if they are continuous. `place` names a bad row."""
        values = np.asarray(actions)
        fits = values.shape[:1] == (count,) and values.size == count * self.size
        if not fits or values.dtype.kind not in "biuf":
            raise AppoError(
                f"the actions are {values.dtype} of shape {values.shape}, "
                f"where the environment takes numbers of shape {(count, *self.shape)}"
            )
        offset, scale, low, high = self.numbers
        values = values.reshape(count, self.size).astype(float)
        allowed = np.clip(values.round() if self.choices else values, low, high)
        wrong = values != allowed if self.choices else ~np.isfinite(values)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            wanted = f"a whole number from {low[column]:g} to {high[column]:g}"
            raise AppoError(
                f"{f'{place(row)}: ' if place else ''}the action holds {values[row, column]:g}, "
                f"where the environment takes {wanted if self.choices else 'a finite number'}"
            )
        return np.asarray((allowed - offset) / scale, np.float32)
