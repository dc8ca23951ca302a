"""The lengths of a formula: the values of j - i at which it can first be complete."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import TypeAlias

from twtl._errors import TwtlError
from twtl._limits import MAX_SIZE
from twtl._syntax.printer import show
from twtl._syntax.tree import And, Concat, Named, Node, Or, Semantics, Within, children

Lengths: TypeAlias = tuple[range, ...]
"""A set of lengths, as ascending ranges that do not touch."""

NEVER = 2**60
"""The least length of a formula that has none, such as an eager window that is too tight."""

_MAX_PAIRS = 1_000_000


@lru_cache(maxsize=2 * MAX_SIZE)
def shortest(node: Node, semantics: Semantics) -> int:
    """The least length of `node`, or `NEVER`."""
    if node.is_state:
        return 0
    match node:
        case Named(_, body):
            return shortest(body, semantics)
        case Within(body, start, end) if semantics == "eager":
            least = start + shortest(body, semantics)
            return least if least <= end else NEVER
        case And(parts):
            return max([shortest(part, semantics) for part in parts])
        case Or(parts):
            return min([shortest(part, semantics) for part in parts])
        case Concat(parts):
            return min(sum([shortest(part, semantics) + 1 for part in parts]) - 1, NEVER)
    return node.horizon


def lengths(node: Node, semantics: Semantics) -> Lengths:
    """Every length of `node`."""
    match node:
        case Named(_, body):
            return lengths(body, semantics)
        case Within(_, _, end) if semantics == "eager":
            return _merged([range(shortest(node, semantics), end + 1)])
        case Or(parts):
            return _merged([run for part in parts for run in lengths(part, semantics)])
        case And(parts):
            least = shortest(node, semantics)
            runs = [run for part in parts for run in lengths(part, semantics)]
            return _merged(range(max(run.start, least), run.stop) for run in runs)
        case Concat(parts):
            return reduce(followed_by, [lengths(part, semantics) for part in parts])
        case _:
            return (range(node.horizon, node.horizon + 1),)


def stretches(node: Node, semantics: Semantics) -> bool:
    """Whether `node` can use more samples than its horizon, as a gapped concatenation can."""
    if semantics != "gapped" or node.is_state:
        return False
    match node:
        case Named(_, body):
            return stretches(body, semantics)
        case And(parts) | Or(parts):
            return any(stretches(part, semantics) for part in parts)
    return isinstance(node, Concat)


def changes(node: Node, semantics: Semantics) -> Lengths:
    """The values of j - i at which R(node, i, j) can change."""
    if stretches(node, semantics):
        return (range(shortest(node, semantics), NEVER),)
    return lengths(node, semantics)


@lru_cache(maxsize=2 * MAX_SIZE)  # so that a formula built part by part is checked once
def check_windows(node: Node, semantics: Semantics) -> None:
    """Refuse a window in `node` that is too tight for its body."""
    for child in children(node):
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
