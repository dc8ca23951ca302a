"""A formula as the two tables that the progress kernel walks."""

from functools import partial, reduce
from typing import assert_never

import numpy as np

from twtl._progress import kernels as k
from twtl._syntax.lengths import NEVER, shortest
from twtl._syntax.printer import show
from twtl._syntax.tree import (
    And,
    Atom,
    Concat,
    Constant,
    Forever,
    Hold,
    Leaf,
    Named,
    Node,
    Not,
    Or,
    Semantics,
    Shorthand,
    While,
    Within,
    fold_state,
    subformulas,
)


class Outline:
    """Conditions and timed nodes, each after its parts, and what to call the features."""

    def __init__(self, tree: Node, semantics: Semantics, atoms: tuple[Atom, ...]) -> None:
        self._semantics, self._rows = semantics, {atom: row for row, atom in enumerate(atoms)}
        self._conditions: list[tuple[int, int, int]] = []
        self._nodes: list[dict[str, int]] = []
        self.feature_names = ["clock"]
        self.hold_names: dict[int, str] = {}
        stages = _stages(tree)
        self.stage_names = tuple(show(stage) for stage in stages)
        self._stages: dict[int, int] = {}
        self._timed(tree, stages)
        self.conditions = np.array(self._conditions, np.int64)
        self.nodes = np.zeros(len(self._nodes), k.NODE)
        for index, node in enumerate(self._nodes):
            for name, value in node.items():
                self.nodes[name][index] = value
        self.stages = np.array([self._stages[place] for place in range(len(stages))], np.int64)

    def _condition(self, state: Node) -> int:
        """Negations move down to the atoms, so that every part is something to come nearer to."""
        every, some = (partial(reduce, partial(self._add_condition, c)) for c in (k.ALL, k.ANY))
        return int(fold_state(state, self._leaf, every, some))

    def _leaf(self, atom: Atom | Constant, wanted: bool) -> int:
        if isinstance(atom, Constant):
            return self._add_condition(k.CONSTANT, 0, atom.value == wanted)
        return self._add_condition(k.ATOM, self._rows[atom], wanted)

    def _add_condition(self, kind: int, left: int, right: int) -> int:
        self._conditions.append((kind, left, right))
        return len(self._conditions) - 1

    def _timed(self, node: Node, stages: list[Node]) -> int:
        index = self._build(node, stages)
        # The same object may stand twice in a sequence, so each use takes the next free place.
        for place, stage in enumerate(stages):
            if stage is node and place not in self._stages:
                self._stages[place] = index
                break
        return index

    def _build(self, node: Node, stages: list[Node]) -> int:
        if node.is_state or isinstance(node, Leaf):
            return self._hold(0, node)
        match node:
            case Shorthand():
                return self._timed(node.meaning, stages)
            case While(body, guard):
                return self._add(k.WHILE, [self._timed(body, stages)], condition=self._guard(guard))
            case Forever(body):
                # Each conjunct has an oldest open attempt of its own.
                rules = (self._add(k.ALWAYS, [self._timed(x, [])]) for x in _split(body, And))
                return reduce(partial(self._pair, k.AND), rules)
            case Hold(duration, body):
                return self._hold(duration, body)
            case Not(body):
                return self._add(k.NOT, [self._timed(body, [])], length=node.horizon)
            case Within(body, start, end, guard):
                # One attempt at each alternative loses none of them.
                windows = (
                    self._window(part, start, end, stages, guard) for part in _split(body, Or)
                )
                return reduce(partial(self._pair, k.OR), windows)
            case And(parts) | Or(parts):
                kind = k.AND if isinstance(node, And) else k.OR
                return reduce(partial(self._pair, kind), (self._timed(p, stages) for p in parts))
            case Concat(parts):
                index = self._timed(parts[0], stages)
                for part in parts[1:]:
                    if self._semantics == "gapped":
                        following = self._window(part, 0, NEVER, stages)
                    else:
                        following = self._timed(part, stages)
                    index = self._pair(k.THEN, index, following)
                return index
            case _:
                assert_never(node)

    def _hold(self, duration: int, body: Node) -> int:
        condition, text = self._condition(body), show(Hold(duration, body))
        index = self._add(k.HOLD, [], length=duration, condition=condition)
        self._nodes[index]["leader"], self.hold_names[index] = index, text
        self.feature_names += [f"{text}: {what}" for what in ("holds", "run", "held")]
        return index

    def _window(
        self, body: Node, start: int, end: int, stages: list[Node], guard: Node | None = None
    ) -> int:
        inner = self._timed(body, stages)
        self._nodes[inner]["delay"] = start
        until = "" if guard is None else f"{show(guard)} until "
        text = f"[{until}{show(body)}]^[{start},{'...' if end == NEVER else end}]"
        self.feature_names += [f"{text}: {what}" for what in ("elapsed", "met")]
        early = self._semantics == "eager" or end == NEVER
        least = shortest(body, self._semantics)
        condition = -1 if guard is None else self._guard(guard)
        return self._add(
            k.WINDOW, [inner], length=end, least=least, early=early, condition=condition
        )

    def _guard(self, guard: Node) -> int:
        self.feature_names.append(f"{show(guard)}: holds")
        return self._condition(guard)

    def _pair(self, kind: int, left: int, right: int) -> int:
        index = self._add(kind, [left, right])
        if kind == k.THEN:
            self._nodes[right]["delay"] = NEVER
            self._nodes[index]["leader"] = self._nodes[left]["leader"]
        return index

    def _add(self, kind: int, parts: list[int], **fields: int) -> int:
        index, below = len(self._nodes), [self._nodes[part] for part in parts]
        for part in below:
            part["parent"] = index
        weights = [part["weight"] for part in below] or [1]
        weight = max(weights) if kind == k.OR else sum(weights)
        first = below[0]["first"] if below else index
        fields = {"leader": -1, "condition": -1, **fields}
        self._nodes.append({"kind": kind, "first": first, "weight": weight, **fields})
        return index


def _split(node: Node, kind: type[And | Or]) -> list[Node]:
    """The timed alternatives of `node`, or its conjuncts."""
    inside = node.meaning if isinstance(node, Shorthand) else node
    if node.is_state or not (isinstance(inside, kind) or inside is not node):
        return [node]
    parts = inside.parts if isinstance(inside, kind) else (inside,)
    found = [one for part in parts for one in _split(part, kind)]
    return found if len(found) > 1 else [node]


def _stages(node: Node) -> list[Node]:
    """The parts of the formula's longest sequence that must be met, or else the whole formula."""
    if isinstance(node, Concat):
        return [stage for part in node.parts for stage in _stages(part)]
    needed = subformulas(node) if isinstance(node, Named | Within | While | And) else ()
    return max([[node], *map(_stages, needed)], key=len)
