"""The windows whose deadlines can move: those outside every negation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, product
from typing import assert_never

from twtl._syntax.tree import (
    And,
    Concat,
    Forever,
    Hold,
    Implies,
    Leaf,
    Named,
    Node,
    Not,
    Or,
    Shorthand,
    While,
    Within,
    rebuilt,
    subformulas,
)


def windows(node: Node) -> list[Within]:
    """The windows outside negations, in the order of their opening brackets."""
    if node.is_state or isinstance(node, Not):
        return []
    if isinstance(node, Shorthand):
        return windows(node.meaning)
    inside = [window for part in subformulas(node) for window in windows(part)]
    return [node, *inside] if isinstance(node, Within) else inside


def with_deadlines(node: Node, deadlines: Iterator[int]) -> Node:
    """`node` with the next of `deadlines` in each of its `windows`."""
    if not windows(node):
        return node
    if isinstance(node, Named):  # two uses of one name may get different deadlines
        return with_deadlines(node.body, deadlines)
    if isinstance(node, Implies):
        return Implies(node.condition, with_deadlines(node.body, deadlines))
    node = replace(node, end=next(deadlines)) if isinstance(node, Within) else node
    return rebuilt(node, lambda part: with_deadlines(part, deadlines))


def unshared(node: Node) -> Node:
    """`node` with each of its `windows` an object of its own, though a name may be used twice."""
    return with_deadlines(node, (window.end for window in windows(node)))


def alternatives(node: Node, most: int = 64) -> list[Node]:
    """`node` with each choice between windows made, in each way. If that is too many, just `node`.

    A word that satisfies `node` satisfies one of these, and is complete at the same sample.
    """
    if not isinstance(node, And | Or | Concat) or not windows(node):
        return [node]
    each = [alternatives(part, most) for part in node.parts]
    if isinstance(node, Or):
        chosen: Iterator[Node] = chain.from_iterable(each)
    else:
        chosen = (type(node)(parts) for parts in product(*each))
    first = list(islice(chosen, most + 1))
    return first if len(first) <= most else [node]


def is_monotone(node: Node) -> bool:
    """Whether, under "eager", a later deadline surely never loses a word.

    It can: a stage that a later deadline lets finish *sooner* starts the next stage too soon.
    """
    if isinstance(node, Concat):
        return all(map(_keeps_its_time, node.parts[:-1])) and is_monotone(node.parts[-1])
    return isinstance(node, Not) or all(map(is_monotone, subformulas(node)))


def _keeps_its_time(node: Node) -> bool:
    """Whether `node`, once complete, is complete at the same sample under any greater shift."""
    match node:
        case Leaf() | Hold() | Not():
            return True
        case Within(body):
            return not windows(body)
        case Shorthand():
            return _keeps_its_time(node.meaning)
        case And() | Concat() | While() | Forever():
            return all(map(_keeps_its_time, subformulas(node)))
        case Or(parts):
            # No alternative can be late and still finish before another that is on time.
            ends = [p.end for p in parts if isinstance(p, Within) and _keeps_its_time(p)]
            return not windows(node) or (len(ends) == len(parts) and node.horizon - min(ends) <= 1)
        case _:
            assert_never(node)
