"""One small deterministic machine for each operator, composed as the formula is.

A machine reads letters until its formula is first complete (`DONE`) or no longer can be (`DEAD`).
Its other states are integers from 0 up, and none exists before something steps into it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from operator import le
from typing import Literal, TypeAlias

from twtl._automata.alphabets import Alphabet
from twtl._errors import TwtlError
from twtl._syntax.lengths import NEVER
from twtl._syntax.tree import Constant, Node

DONE, DEAD = -1, -2
_SPAWNING = -3
"""Among the members of a `Search`: its guard has held so far."""

Edges: TypeAlias = dict[int, int]
"""The guard that leads to each next state. The guards are disjoint, and cover every letter."""

Rank: TypeAlias = tuple[Hashable, tuple[int, ...]]

MAX_BRANCHES = 65_536
"""The transitions out of one state."""

MAX_TRACKED = 20_000_000
"""The attempts and parallel parts that one operator keeps, over all of its states."""


class Machine(ABC):
    """A lazy automaton of one sub-formula."""

    start: int

    @abstractmethod
    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        """The transitions out of `state`. Callers leave the result unchanged."""

    @abstractmethod
    def needs(self, state: int) -> int:
        """A lower bound on the letters from `state` to `DONE`."""

    def sure_within(self, state: int) -> int:
        """The letters within which `state` reaches `DONE` whatever they are, or `NEVER`."""
        return NEVER

    def rank(self, state: int) -> Rank:
        """A family and costs. In one family, a state with no greater cost is never done later."""
        return state, ()

    def needs_at_start(self) -> int:
        """A lower bound on the letters of any word that the machine accepts."""
        return NEVER if self.start == DEAD else self.needs(self.start)


class Holding(Machine):
    """`condition` for `samples` letters in a row. The state is the number still to come."""

    def __init__(self, condition: Node, samples: int) -> None:
        self.start = samples
        self._condition = condition
        self._guards: dict[Alphabet, tuple[int, int]] = {}

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        if alphabet not in self._guards:
            guard = alphabet.guard(self._condition)
            self._guards[alphabet] = guard, alphabet.negate(guard)
        targets = state - 1 or DONE, DEAD
        return {t: guard for t, guard in zip(targets, self._guards[alphabet], strict=True) if guard}

    def needs(self, state: int) -> int:
        return state

    def sure_within(self, state: int) -> int:
        return state if self._condition == Constant(True) else NEVER

    def rank(self, state: int) -> Rank:
        return None, (state,)


class Guarded(Machine):
    """`inner`, with `guard` true at each letter until it is done."""

    def __init__(self, inner: Machine, guard: Node) -> None:
        self.start, self._inner, self._guard = inner.start, inner, Holding(guard, 1)

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        guard = self._guard.edges(1, alphabet)
        inner = self._inner.edges(state, alphabet)
        edges = {target: alphabet.both(own, guard.get(DONE, 0)) for target, own in inner.items()}
        edges[DEAD] = alphabet.either(edges.get(DEAD, 0), guard.get(DEAD, 0))
        return {target: letters for target, letters in edges.items() if letters}

    def needs(self, state: int) -> int:
        return self._inner.needs(state)

    def rank(self, state: int) -> Rank:
        return self._inner.rank(state)


class Stages(Machine):
    """Each part in turn, from the letter after the one before it is done.

    The state is `inner * len(parts) + stage`.
    """

    def __init__(self, parts: Sequence[Machine]) -> None:
        self._parts = parts
        self._needed_after = [0] * len(parts)
        for stage in reversed(range(len(parts) - 1)):
            following = parts[stage + 1].needs_at_start()
            self._needed_after[stage] = following + self._needed_after[stage + 1]
        starts = [part.start * len(parts) + stage for stage, part in enumerate(parts)]
        self._next = [*starts[1:], DONE]
        self.start = DEAD if any(part.start == DEAD for part in parts) else starts[0]

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        count = len(self._parts)
        inner, stage = divmod(state, count)
        return {
            t * count + stage if t >= 0 else self._next[stage] if t == DONE else DEAD: guard
            for t, guard in self._parts[stage].edges(inner, alphabet).items()
        }

    def needs(self, state: int) -> int:
        inner, stage = divmod(state, len(self._parts))
        return self._parts[stage].needs(inner) + self._needed_after[stage]

    def sure_within(self, state: int) -> int:
        inner, stage = divmod(state, len(self._parts))
        return self._parts[stage].sure_within(inner) if stage == len(self._parts) - 1 else NEVER

    def rank(self, state: int) -> Rank:
        inner, stage = divmod(state, len(self._parts))
        # To finish an earlier stage sooner may be to miss the next one.
        if stage < len(self._parts) - 1:
            return state, ()
        family, costs = self._parts[stage].rank(inner)
        return (family,), costs


class Clock(Machine):
    """`inner` with `samples` letters to finish in.

    An "early" clock is done when `inner` is. A "closing" one waits for its last letter, and so
    does a "negating" one, which is done only if `inner` never was. The state is
    `(inner + 1) * (samples + 1) + letters left`, where an inner state of `DONE` is that wait.
    """

    def __init__(
        self, inner: Machine, samples: int, kind: Literal["early", "closing", "negating"]
    ) -> None:
        self._inner = inner
        self._span = samples + 1
        self._early = kind == "early"
        self._negating = kind == "negating"
        if inner.needs_at_start() <= samples:
            self.start = (inner.start + 1) * self._span + samples
        else:
            self.start = samples if self._negating else DEAD

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        span, inner = self._span, self._inner
        running, left = divmod(state, span)
        left -= 1
        success = DONE if self._early else left or DONE
        if not running:
            return {success: alphabet.everything}
        done, failed = (DEAD, success) if self._negating else (success, DEAD)
        edges: Edges = {}
        for target, guard in inner.edges(running - 1, alphabet).items():
            if target >= 0 and inner.needs(target) <= left:
                edges[(target + 1) * span + left] = guard
            elif target == DONE:
                edges[done] = guard
            else:
                edges[failed] = alphabet.either(edges[failed], guard) if failed in edges else guard
        return edges

    def needs(self, state: int) -> int:
        running, left = divmod(state, self._span)
        return self._inner.needs(running - 1) if self._early else left

    def sure_within(self, state: int) -> int:
        return state if state < self._span else NEVER

    def rank(self, state: int) -> Rank:
        running, left = divmod(state, self._span)
        if not self._early:
            return state, ()
        family, costs = self._inner.rank(running - 1)
        return (family,), (*costs, -left)


class _Product(Machine):
    """A machine whose states stand for tuples of other machines' states."""

    def __init__(self) -> None:
        self._members: list[tuple[int, ...]] = []
        self._needs: list[int] = []
        self._states: dict[tuple[int, ...], int] = {}
        self._tracked = 0

    def needs(self, state: int) -> int:
        return self._needs[state]

    def _state(self, members: tuple[int, ...], needs: int) -> int:
        if members not in self._states:
            self._tracked += len(members) + 1
            if self._tracked > MAX_TRACKED:
                raise TwtlError(
                    f"the automaton has to track more than {MAX_TRACKED:,} overlapping attempts. "
                    "Shorten the holds and windows that lie inside other windows"
                )
            self._states[members] = len(self._members)
            self._members.append(members)
            self._needs.append(needs)
        return self._states[members]

    def _together(self, each: Iterable[Edges], decisive: int, alphabet: Alphabet) -> Edges:
        """Operation several machines at once. If any reaches `decisive`, so does the product."""
        branches: dict[tuple[int, ...], int] = {(): alphabet.everything}
        decided = 0
        for edges in each:
            longer = {}
            for members, guard in branches.items():
                for target, other in edges.items():
                    if not (shared := alphabet.both(guard, other)):
                        continue
                    if target == decisive:
                        decided = alphabet.either(decided, shared)
                    else:
                        longer[(*members, target)] = shared
            branches = longer
            if len(branches) > MAX_BRANCHES:
                raise TwtlError(
                    f"a state of the automaton has more than {MAX_BRANCHES:,} transitions, because "
                    "many tasks run side by side. `step` and `plan` read only letters that occur"
                )
        result = {decisive: decided} if decided else {}
        for members, guard in branches.items():
            state = self._join(members)
            result[state] = alphabet.either(result[state], guard) if state in result else guard
        return result

    @abstractmethod
    def _join(self, members: tuple[int, ...]) -> int:
        """The state that stands for `members`, none of which is decisive."""


class Parallel(_Product):
    """All of `parts` (`&`), or any of them (`|`), from the same letter."""

    def __init__(self, parts: Sequence[Machine], *, need_all: bool) -> None:
        super().__init__()
        self._parts = parts
        self._decisive, self._idle = (DEAD, DONE) if need_all else (DONE, DEAD)
        self._combine = max if need_all else min
        starts = tuple(part.start for part in parts)
        self.start = DEAD if self._decisive in starts else self._join(starts)

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        each = [
            part.edges(inner, alphabet) if inner >= 0 else {inner: alphabet.everything}
            for part, inner in zip(self._parts, self._members[state], strict=True)
        ]
        return self._together(each, self._decisive, alphabet)

    def sure_within(self, state: int) -> int:
        pairs = zip(self._parts, self._members[state], strict=True)
        return self._combine(part.sure_within(inner) for part, inner in pairs if inner >= 0)

    def rank(self, state: int) -> Rank:
        pairs = zip(self._parts, self._members[state], strict=True)
        ranks = [part.rank(inner) if inner >= 0 else (inner, ()) for part, inner in pairs]
        return tuple(family for family, _ in ranks), sum((costs for _, costs in ranks), ())

    def _join(self, members: tuple[int, ...]) -> int:
        pairs = zip(self._parts, members, strict=True)
        needs = [part.needs(inner) for part, inner in pairs if inner >= 0]
        return self._state(members, self._combine(needs)) if needs else self._idle


class Search(_Product):
    """`body`, tried afresh from every letter, and done when any attempt is.

    With a `guard`, attempts begin only as long as that has held. A state is the set of attempts
    under way, without those that another one is sure to beat.
    """

    def __init__(self, body: Machine, guard: Node | None = None) -> None:
        super().__init__()
        self._body, self._guard = body, Holding(guard, 1) if guard else None
        self._edges: dict[tuple[int, Alphabet], Edges] = {}
        self.start = DEAD if body.start == DEAD else self._join((_SPAWNING,) if guard else ())

    def edges(self, state: int, alphabet: Alphabet) -> Edges:
        edges = self._edges.get((state, alphabet))
        if edges is None:
            each = [self._following(member, alphabet) for member in self._members[state]]
            edges = self._edges[state, alphabet] = self._together(each, DONE, alphabet)
        return edges

    def sure_within(self, state: int) -> int:
        return min(self._body.sure_within(x) for x in self._members[state] if x != _SPAWNING)

    def _following(self, member: int, alphabet: Alphabet) -> Edges:
        if self._guard is None or member != _SPAWNING:
            return self._body.edges(member, alphabet)
        kept = self._guard.edges(1, alphabet)
        return {_SPAWNING if target == DONE else DEAD: guard for target, guard in kept.items()}

    def _join(self, members: tuple[int, ...]) -> int:
        body, spawning = self._body, (_SPAWNING,) * (_SPAWNING in members)
        attempts = {*members, body.start if spawning or not self._guard else DEAD} - {
            DEAD,
            _SPAWNING,
        }
        if not attempts:
            return DEAD
        letters, surest = min((body.sure_within(attempt), attempt) for attempt in attempts)
        ranks = {a: body.rank(a) for a in attempts if a == surest or body.needs(a) < letters}
        cheapest: dict[Hashable, tuple[int, ...]] = {}
        kept = []
        for attempt in sorted(ranks, key=lambda attempt: (ranks[attempt][1], attempt)):
            family, costs = ranks[attempt]
            if family not in cheapest or not all(map(le, cheapest[family], costs)):
                cheapest.setdefault(family, costs)
                kept.append(attempt)
        return self._state((*kept, *spawning), min(map(body.needs, kept)))
