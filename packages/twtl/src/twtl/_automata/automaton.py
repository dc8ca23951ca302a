"""The public automaton: stepping, whole construction, witnesses and exports."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from twtl._automata.alphabets import AllLetters, SomeLetters
from twtl._automata.construction import machine_of
from twtl._automata.machines import Edges
from twtl._automata.minimal import Minimal
from twtl._automata.numbering import ACCEPTING, MAX_STATES, REJECTING, Numbering
from twtl._errors import TwtlError, require
from twtl._robustness.specification import Specification
from twtl._syntax.printer import show
from twtl._syntax.terms import walk
from twtl._syntax.tree import Atom, Named, Node, Proposition, plain

if TYPE_CHECKING:
    import networkx

Letter: TypeAlias = Collection[str]
"""The names of the atoms that are true at one sample."""

_TRANSITIONS_A_STATE = 10


class Transition(NamedTuple):
    """One row of a transition table. `guard` is text that `twtl.parse` reads."""

    source: int
    guard: str
    target: int


class Automaton:
    """The deterministic automaton of a formula, under the formula's reading.

    States are integers, and are built when first reached. `accepting` and `rejecting` are sinks.
    A letter is a set of names from `atoms`: those that are true. Other names in it are ignored.
    Distinct comparisons count as independent, even `x > 1` and `x > 2`.
    """

    accepting = ACCEPTING
    rejecting = REJECTING

    def __init__(self, formula: Specification, *, max_states: int = MAX_STATES) -> None:
        if earlier := [x for x in formula.atoms if isinstance(x, Proposition) and x.lag]:
            raise TwtlError(
                f"an automaton reads one letter at a time, so it cannot read {show(earlier[0])}. "
                "Give that a name of its own in the letters, or write a sequence such as !A * A"
            )
        self.formula = formula
        self._atoms = formula.atoms
        self._names = {atom: _name(atom) for atom in self._atoms}
        self._spellings = _spellings(formula)
        self._numbering = Numbering(machine_of(formula.plain, formula.semantics), max_states)
        self._single_letters: dict[tuple[bool, ...], SomeLetters] = {}
        self._texts: dict[int, str] = {}

    @property
    def atoms(self) -> tuple[str, ...]:
        """The propositions and comparisons that letters are made of."""
        return tuple(self._names.values())

    @property
    def initial(self) -> int:
        """The state before the first letter."""
        return self._numbering.initial

    def step(self, state: int, letter: Letter) -> int:
        """The state after reading `letter` in `state`. It builds no other state."""
        truths = self._truths(letter)
        if truths not in self._single_letters:
            column = np.array(truths, dtype=bool).reshape(-1, 1)
            self._single_letters[truths] = SomeLetters(self._atoms, column)
        (target,) = self._numbering.edges(self._known(state), self._single_letters[truths])
        return target

    def accepted_at(self, word: Iterable[Letter]) -> int | None:
        """The index of the letter with which `word` first satisfies the formula, or None."""
        state = self.initial
        for index, letter in enumerate(word):
            state = self.step(state, letter)
            if state <= ACCEPTING:
                return index if state == ACCEPTING else None
        return None

    def accepts(self, word: Iterable[Letter]) -> bool:
        """Whether `word` satisfies the formula."""
        return self.accepted_at(word) is not None

    def transitions(self, state: int) -> list[Transition]:
        """The transitions out of `state`. Exactly one guard is true of each letter."""
        edges = self._numbering.edges(self._known(state), self._alphabet)
        return [Transition(state, self._text(guard), target) for target, guard in edges.items()]

    def witness(self) -> list[frozenset[str]] | None:
        """A shortest word that satisfies the formula, or None if no word does."""
        numbering = self._numbering
        # A*. Of equal estimates the deepest goes first, so an easy formula is walked straight.
        queue = [(0, 0, self.initial, REJECTING, 0)]
        came_from: dict[int, tuple[int, int]] = {}
        while queue and ACCEPTING not in came_from:
            _, depth, state, source, guard = heapq.heappop(queue)
            if state in came_from:
                continue
            came_from[state] = source, guard
            for target, guard in numbering.edges(state, self._alphabet).items():
                if target != REJECTING and target not in came_from:
                    inner = numbering.states[target]
                    needs = numbering.machine.needs(inner) if inner >= 0 else 0
                    heapq.heappush(queue, (1 - depth + needs, depth - 1, target, state, guard))
        if ACCEPTING not in came_from:
            return None
        word, state = [], ACCEPTING
        while state != self.initial:
            state, guard = came_from[state]
            word.append(frozenset(self._names[atom] for atom in self._alphabet.example(guard)))
        return word[::-1]

    def build(self) -> Automaton:
        """Build every state now, and return this automaton."""
        _ = self._rows
        return self

    @property
    def states(self) -> range:
        """Every state, both sinks included. This builds the whole automaton."""
        return range(len(self._rows))

    def minimized(self) -> Automaton:
        """The automaton of the same words with the fewest states.

        It enters `rejecting` at the first letter after which no word can satisfy the formula.
        """
        machine = Minimal(self._numbering, self._rows, self._alphabet)
        minimal = copy.copy(self)
        minimal._numbering = Numbering(machine, self._numbering.max_states)
        del minimal._rows
        return minimal.build()

    def table(self) -> list[Transition]:
        """Every transition but those into `rejecting`: a letter that no guard admits rejects."""
        return [
            Transition(source, self._text(guard), target)
            for source, edges in enumerate(self._rows)
            for target, guard in edges.items()
            if target != REJECTING
        ]

    def matrix(self, letters: Iterable[Letter]) -> NDArray[np.int32]:
        """The next state for each state and each of `letters`, of shape (states, letters)."""
        columns = [self._truths(letter) for letter in letters]
        truths = np.array(columns, dtype=bool).reshape(len(columns), len(self._atoms))
        alphabet = SomeLetters(self._atoms, truths.T)
        return np.array([self._numbering.row(s, alphabet) for s in self.states], dtype=np.int32)

    def to_networkx(self) -> networkx.DiGraph:
        """`table()` as a graph. Edges have a "guard", and nodes "initial" and "accepting"."""
        graph = require("networkx").DiGraph(
            formula=str(self.formula), initial=self.initial, accepting=ACCEPTING
        )
        graph.add_nodes_from(
            (state, {"initial": state == self.initial, "accepting": state == ACCEPTING})
            for state in self.states
            if state != REJECTING or state == self.initial
        )
        graph.add_edges_from((s, t, {"guard": guard}) for s, guard, t in self.table())
        return graph

    def to_dot(self) -> str:
        """`table()` in Graphviz's DOT language."""
        lines = [
            "rankdir=LR;",
            "node [shape=circle];",
            "start [shape=point];",
            f"{ACCEPTING} [shape=doublecircle];",
            f"start -> {self.initial};",
            *(f'{s} -> {t} [label="{_dot_text(guard)}"];' for s, guard, t in self.table()),
        ]
        return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def __repr__(self) -> str:
        return f"<Automaton of {self.formula}, {len(self._numbering.states):,} states built>"

    @cached_property
    def _alphabet(self) -> AllLetters:
        return AllLetters(self._atoms)

    @cached_property
    def _rows(self) -> list[Edges]:
        numbering, alphabet = self._numbering, self._alphabet
        rows: list[Edges] = []
        allowed = budget = _TRANSITIONS_A_STATE * numbering.max_states
        while len(rows) < len(numbering.states):
            edges = numbering.edges(len(rows), alphabet)
            rows.append(edges)
            budget -= len(edges)
            if budget < 0:
                raise TwtlError(
                    f"the automaton has more than {allowed:,} transitions ({_TRANSITIONS_A_STATE} "
                    "times max_states). `step` and `plan` build only what they use"
                )
        return rows

    def _known(self, state: int) -> int:
        if not 0 <= state < len(self._numbering.states):
            raise TwtlError(f"{state} is not a state that this automaton has reached")
        return state

    def _truths(self, letter: Letter) -> tuple[bool, ...]:
        listed = isinstance(letter, Collection) and not isinstance(letter, str | dict)
        if not (listed and all(isinstance(name, str) for name in letter)):
            raise TwtlError(
                f"a letter is a set of the names that are true, such as {{'A'}}, not {letter!r}"
            )
        truths = [False] * len(self._atoms)
        for name in letter:
            index = self._spellings.get(_spelling(name))
            if index is not None:
                truths[index] = True
        return tuple(truths)

    def _text(self, guard: int) -> str:
        if guard not in self._texts:
            self._texts[guard] = show(self._alphabet.formula(guard))
        return self._texts[guard]


def _name(atom: Atom) -> str:
    return atom.name if isinstance(atom, Proposition) and atom.index is None else show(atom)


def _spellings(formula: Specification) -> dict[str, int]:
    """Each name by which a letter may mean an atom: `x > 3`, `x>3`, and `hot` if so defined."""
    indices: dict[Node, int] = {atom: index for index, atom in enumerate(formula.atoms)}
    named = [node for node in walk(formula.tree) if isinstance(node, Named) and node.is_state]
    spellings = {n.name: indices[plain(n)] for n in named if plain(n) in indices and not n.lag}
    spellings |= {_name(atom): index for index, atom in enumerate(formula.atoms)}
    return {_spelling(name): index for name, index in spellings.items()}


def _spelling(name: str) -> str:
    """Spaces make no difference in a comparison."""
    return name.replace(" ", "") if "<" in name or ">" in name or "=" in name else name


def _dot_text(text: str) -> str:
    # Graphviz reads both backslash escapes and HTML entities in a label. A lone & is safe.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return " & ".join(part.replace("&", "&amp;") for part in escaped.split(" & "))
