"""A machine's states, numbered 0, 1, 2, ... in the order in which they are reached."""

from twtl._automata.alphabets import Alphabet, SomeLetters
from twtl._automata.machines import DEAD, DONE, Edges, Machine
from twtl._errors import TwtlError

REJECTING, ACCEPTING = 0, 1

MAX_STATES = 2_000_000
"""The default limit on an automaton's states."""


class Numbering:
    """`machine` with small numbers for states. Its two ends are sinks, and always have numbers."""

    def __init__(self, machine: Machine, max_states: int = MAX_STATES) -> None:
        self.machine = machine
        self.max_states = max_states
        self.states = [DEAD, DONE]
        self._numbers = {DEAD: REJECTING, DONE: ACCEPTING}
        self.initial = self._number(machine.start)

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        """The transitions out of the state numbered `state`, between numbers."""
        if state <= ACCEPTING:
            return {state: alphabet.everything}
        edges = self.machine.edges(self.states[state], alphabet)
        return {self._number(target): guard for target, guard in edges.items()}

    def row(self, state: int, letters: SomeLetters) -> list[int]:
        """The next state on each of `letters`."""
        row = [REJECTING] * letters.size
        for target, guard in self.edges(state, letters).items():
            for letter in letters.members(guard):
                row[letter] = target
        return row

    def _number(self, state: int) -> int:
        number = self._numbers.get(state)
        if number is None:
            number = len(self.states)
            if number >= self.max_states:
                raise TwtlError(
                    f"the automaton has more than {self.max_states:,} states. A window needs about "
                    "its width times its hold's length: sample less often, or raise max_states"
                )
            self._numbers[state] = number
            self.states.append(state)
        return number
