"""The lengths of a formula: the values of j - i at which it can first be complete."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias, assert_never, cast

import numpy as np

from twtl._errors import TwtlError
from twtl._limits import MAX_SIZE
from twtl._syntax.printer import show
from twtl._syntax.tree import (
    And,
    Concat,
    Forever,
    Hold,
    Leaf,
    Node,
    Not,
    Or,
    Semantics,
    Shorthand,
    While,
    Within,
    subformulas,
)

Lengths: TypeAlias = tuple[range, ...]
"""A set of lengths, as ascending ranges that do not touch."""

NEVER = 2**52
"""The time of what does not happen. Sums of a few of these do not overflow."""

_MAX_PAIRS = 1_000_000


def extent(
    node: Node, semantics: Semantics, deadline: Callable[[Within], Any], *, longest: bool
) -> Any:
    """The greatest or least length of `node` under each window's `deadline`: a number or array."""
    inside = partial(extent, semantics=semantics, deadline=deadline, longest=longest)
    match node:
        case Leaf() | Hold() | Not():
            return node.horizon
        case Shorthand():
            return inside(node.meaning)
        case While(body) | Forever(body):
            return inside(body)
        case Within(body, start):
            if longest or semantics != "eager":
                return deadline(node)
            least = start + inside(body)
            return np.minimum(least + NEVER * (least > deadline(node)), NEVER)
        case And(parts) | Or(parts):
            pick = np.maximum if longest or isinstance(node, And) else np.minimum
            return reduce(pick, map(inside, parts))
        case Concat(parts):
            return reduce(lambda x, y: np.minimum(x + y + 1, NEVER), map(inside, parts))
        case _:
            assert_never(node)


@lru_cache(maxsize=2 * MAX_SIZE)
def shortest(node: Node, semantics: Semantics) -> int:
    """The least length of `node`, or `NEVER` if it has none, as a too tight eager window."""
    return 0 if node.is_state else int(extent(node, semantics, lambda w: w.end, longest=False))


def lengths(node: Node, semantics: Semantics) -> Lengths:
    """Every length of `node`."""
    least = shortest(node, semantics)
    match node:
        case Leaf() | Hold() | Not() | Within():
            return _merged([range(least, node.horizon + 1)])
        case Shorthand():
            return lengths(node.meaning, semantics)
        case While(body) | Forever(body):
            return lengths(body, semantics)
        case And(parts) | Or(parts):
            runs = [run for part in parts for run in lengths(part, semantics)]
            return _merged(range(max(run.start, least), run.stop) for run in runs)
        case Concat(parts):
            return reduce(followed_by, [lengths(part, semantics) for part in parts])
        case _:
            assert_never(node)


def stretches(node: Node, semantics: Semantics) -> bool:
    """Whether `node` can use more samples than its horizon, as a gapped concatenation can."""
    if semantics == "gapped" and isinstance(node, Shorthand):
        return stretches(node.meaning, semantics)
    if semantics == "gapped" and isinstance(node, And | Or):
        return any(stretches(part, semantics) for part in subformulas(node))
    return semantics == "gapped" and isinstance(node, Concat)


def splits(node: Concat, length: int, semantics: Semantics) -> Iterator[tuple[Lengths, int]]:
    """For each part but the last: when it can end, and the latest end that lets the rest fit."""
    needs = [shortest(part, semantics) + 1 for part in node.parts]
    room, ends = length - sum(needs), cast(Lengths, (range(-1, 0),))
    for part, need in zip(node.parts[:-1], needs, strict=False):
        room += need
        ends = followed_by(ends, changes(part, semantics))
        if semantics == "gapped":
            ends = (range(ends[0].start, NEVER),)
        ends = _merged(range(run.start, min(run.stop, room + 1)) for run in ends)
        yield ends, room


def changes(node: Node, semantics: Semantics) -> Lengths:
    """The values of j - i at which R(node, i, j) can change."""
    if stretches(node, semantics):
        return (range(shortest(node, semantics), NEVER),)
    return lengths(node, semantics)


@lru_cache(maxsize=2 * MAX_SIZE)  # so that a formula built part by part is checked once
def check_windows(node: Node, semantics: Semantics) -> None:
    """Refuse a window in `node` that is too tight for its body."""
    for child in subformulas(node):
        if not child.is_state:
            check_windows(child, semantics)
    if isinstance(node, Within):
        _check_window(node, semantics)


def _check_window(window: Within, semantics: Semantics) -> None:
    needed = window.start + shortest(window.body, semantics)
    if window.end < needed < NEVER:
        text = show(window)
        text = text if len(text) <= 90 else f"{text[:40]} ... {text[-40:]}"
        raise TwtlError(
            f"the window {text} can never be met: its body needs {needed - window.start} steps, "
            f"and it gives {window.end - window.start}. The smallest deadline that would do is "
            f"{needed}. To keep it as it is, pass allow_infeasible=True"
        )


def followed_by(first: Lengths, second: Lengths) -> Lengths:
    """Every x + y + 1, for x of `first` and y of `second`."""
    if len(first) * len(second) > _MAX_PAIRS:
        raise TwtlError("the formula's stages can end at too many separate times to evaluate")
    return _merged(range(x.start + y.start + 1, x.stop + y.stop) for x in first for y in second)


def _merged(runs: Iterable[range]) -> Lengths:
    merged: list[range] = []
    for run in sorted(filter(None, runs), key=lambda run: run.start):
        if merged and run.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, run.stop))
        else:
            merged.append(run)
    return tuple(merged)


def waits(node: Node) -> bool:
    """Whether, under "window", a later stage or a `while` waits for a window that was met."""
    before: tuple[Node, ...] = (node.body,) if isinstance(node, While) else ()
    before = node.parts[:-1] if isinstance(node, Concat) else before
    early = any(shortest(part, "eager") < shortest(part, "window") for part in before)
    return early or any(map(waits, subformulas(node)))
