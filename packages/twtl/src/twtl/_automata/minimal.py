"""Minimisation. Every formula has a horizon, so one pass from the sinks backwards is enough."""

from collections.abc import Sequence

from twtl._automata.alphabets import AllLetters, Alphabet
from twtl._automata.machines import DEAD, DONE, Edges, Machine
from twtl._automata.numbering import ACCEPTING, REJECTING, Numbering


class Minimal(Machine):
    """`whole` with one state standing for each set of states that accept the same words.

    `rows` holds the transitions of every state of `whole`, over `alphabet`.
    """

    def __init__(self, whole: Numbering, rows: Sequence[Edges], alphabet: AllLetters) -> None:
        self._whole = whole
        self._stands_for = {REJECTING: DEAD, ACCEPTING: DONE}
        by_behaviour = {frozenset({(DEAD, alphabet.everything)}): DEAD}
        stack = [whole.initial]
        while stack:
            state = stack.pop()
            if state in self._stands_for:
                continue
            if waiting := [target for target in rows[state] if target not in self._stands_for]:
                stack += [state, *waiting]
            else:
                behaviour = frozenset(self._merged(rows[state], alphabet).items())
                self._stands_for[state] = by_behaviour.setdefault(behaviour, state)
        self.start = self._stands_for[whole.initial]

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        return self._merged(self._whole.edges(state, alphabet), alphabet)

    def needs(self, state: int) -> int:
        return self._whole.machine.needs(self._whole.states[state])

    def _merged(self, edges: Edges, alphabet: Alphabet) -> Edges:
        merged: Edges = {}
        for target, guard in edges.items():
            kept = self._stands_for[target]
            merged[kept] = alphabet.either(merged[kept], guard) if kept in merged else guard
        return merged
