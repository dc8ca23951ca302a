"""The passes of `Profiles` on tensors."""

import math
from collections.abc import Callable, Hashable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from twtl._errors import TwtlError
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.profiles import Profiles, program_of
from twtl._robustness.program import Program
from twtl._robustness.unroll import Deferred
from twtl._syntax.tree import Node
from twtl.torch._extrema import Extrema
from twtl.torch._graph import Run, other_ends

MAX_TABLE = 1 << 25
"""The numbers in one table. A gradient keeps dozens of tensors of that size for each stage."""

_program = lru_cache(maxsize=1024)(program_of)


class TensorProfiles(Profiles[Tensor]):
    """Evaluates the parts of `formula` on margins of shape (rows, atoms, T).

    If `paired`, each even row holds lower bounds and the next the upper bounds, and so do results.
    """

    def __init__(
        self, formula: Evaluator, margins: Tensor, extrema: Extrema, *, paired: bool = False
    ) -> None:
        super().__init__(formula.semantics, _program)
        self._margins, self._extrema, self._paired = margins, extrema, paired
        self._by_atom: dict[Hashable, Tensor] = dict(
            zip(formula.atoms, margins.unbind(1), strict=True)
        )

    def _afford(self, *shape: int) -> None:
        if (size := len(self._margins) * math.prod(shape)) > MAX_TABLE:
            raise TwtlError(
                f"the parts of this formula can end at many times, which on tensors takes a table "
                f"of {size:,} numbers, and the limit is {MAX_TABLE:,}. Use fewer traces at once, "
                "shorter traces or windows, or the 'window' reading"
            )

    def _profiled(self, key: Deferred, first: int, count: int) -> Tensor:
        self._afford(count, key.length + 1)
        return super()._profiled(key, first, count)

    def _samples(self, atom: Hashable, first: int, count: int) -> Tensor:
        known = self._by_atom[atom][:, first : first + count]
        return known if known.shape[1] == count else pad(known, (0, count - known.shape[1]))

    def _run(self, program: Program, inputs: list[Tensor], count: int) -> Tensor:
        run = Run(program, inputs, count, self._margins, self._extrema, paired=self._paired)
        return run.results[0]

    def _greater(self, a: Tensor, b: Tensor) -> Tensor:
        return self._extrema.greater(a, b)

    def _lesser(self, a: Tensor, b: Tensor) -> Tensor:
        return self._extrema.lesser(a, b)

    def _running_max(self, values: Tensor) -> Tensor:
        return self._extrema.running_max(values)

    def _padded(self, values: Tensor, before: int, after: int, last: Tensor) -> Tensor:
        return torch.cat([pad(values, (before, 0), value=-math.inf), last.expand(-1, -1, after)], 2)

    def _without(self, values: Tensor, gaps: list[slice]) -> Tensor:
        if not gaps:
            return values
        ruled_out = values.new_zeros(values.shape[2], dtype=torch.bool)
        for gap in gaps:
            ruled_out[gap] = True
        return values.masked_fill(ruled_out, -math.inf)

    def _kept(self, guard: Node | None, first: int, count: int, least: int, stop: int) -> Tensor:
        if guard is None or stop == 1:
            return self._margins.new_full((len(self._margins), count, stop - least), math.inf)
        margins = self.signal(guard, 0, first, count + stop - 2).unfold(1, stop - 1, 1)
        return pad(self._extrema.running_min(margins), (1, 0), value=math.inf)[..., least:]

    def _firsts(self, profile: Tensor) -> Tensor:
        other = other_ends(profile) if self._paired else profile
        before = pad(other[..., :-1], (1, 0), value=-math.inf)
        return self._lesser(profile, self._extrema.negated(before))

    def _widened(self, weights: Tensor, width: int, guard: Tensor | None) -> Tensor:
        padded = pad(weights, (width - 1, width - 1), value=-math.inf)
        if guard is None:
            return self._extrema.sliding_max(padded, width)
        margins = guard.unfold(1, weights.shape[2] + width - 1, 1)
        before = pad(margins[..., :-1], (width, 0), value=math.inf)
        return self._extrema.until(before.flip(2), padded.flip(2), width).flip(2)  # back in time

    def _follow_signal(self, weights: Tensor, signal: Tensor, usable: int) -> Tensor:
        return self._running_max(self._lesser(weights[..., :usable], signal.unfold(1, usable, 1)))

    def _follow_tables(
        self,
        weights: Tensor,
        table: Callable[[int, int], Tensor],
        usable: int,
        width: int,
        ends: range,
    ) -> Tensor:
        count, device = weights.shape[1], weights.device
        self._afford(count + usable - 1, width)
        self._afford(count, len(ends), usable)
        profiles = pad(table(0, usable), (1, 0), value=-math.inf)
        i, q = torch.arange(count, device=device), torch.arange(usable, device=device)
        k = torch.arange(ends.start, ends.stop, device=device)
        taken = (k[:, None] - q + 1).clamp(0, profiles.shape[2] - 1)
        rests = profiles[:, i[:, None, None] + q, taken]
        return self._extrema.greatest(
            self._lesser(weights[:, :, None, :usable].expand_as(rests), rests)
        )
