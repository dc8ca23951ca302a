"""The windows whose deadlines can move: those outside every negation."""

from collections.abc import Iterator
from itertools import chain, islice, product

from twtl._syntax.tree import And, Concat, Named, Node, Or, Within


def windows(node: Node) -> list[Within]:
    """The windows outside negations, in the order of their opening brackets."""
    match node:
        case Within(body):
            return [node, *windows(body)]
        case Named(_, body):
            return windows(body)
        case And(parts) | Or(parts) | Concat(parts):
            return [window for part in parts for window in windows(part)]
    return []


def with_deadlines(node: Node, deadlines: Iterator[int]) -> Node:
    """`node` with the next of `deadlines` in each of its `windows`."""
    match node:
        case Within(body, start):
            end = next(deadlines)
            return Within(with_deadlines(body, deadlines), start, end)
        case Named(_, body) if windows(body):
            # Two uses of one name may get different deadlines.
            return with_deadlines(body, deadlines)
        case And(parts) | Or(parts) | Concat(parts):
            return type(node)(tuple(with_deadlines(part, deadlines) for part in parts))
    return node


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
    match node:
        case Within(body):
            return is_monotone(body)
        case And(parts) | Or(parts):
            return all(is_monotone(part) for part in parts)
        case Concat(parts):
            return all(_keeps_its_time(part) for part in parts[:-1]) and is_monotone(parts[-1])
    return True


def _keeps_its_time(node: Node) -> bool:
    """Whether `node`, once complete, is complete at the same sample under any greater shift."""
    match node:
        case Within(body):
            return not windows(body)
        case And(parts) | Concat(parts):
            return all(_keeps_its_time(part) for part in parts)
        case Or(parts) if windows(node):
            # No alternative can be late and still finish before another that is on time.
            simple = [part for part in parts if isinstance(part, Within) and _keeps_its_time(part)]
            return len(simple) == len(parts) and node.horizon - min(w.end for w in simple) <= 1
    return True
