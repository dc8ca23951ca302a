"""What each margin is divided by in the mean robustness."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np

from twtl._errors import TwtlError, near_miss
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Array
from twtl._syntax.printer import show
from twtl._syntax.terms import walk
from twtl._syntax.tree import Named, atoms


def margin_scales(formula: Specification, scales: float | Mapping[str, float]) -> Array:
    """One for each atom, from one number or from a mapping of predicates and defined names."""
    if not isinstance(scales, Mapping):
        return np.full(len(formula.atoms), _positive(scales))
    predicates = [show(atom) for atom in formula.atoms]
    known = {node.name: atoms(node) for node in walk(formula.tree) if isinstance(node, Named)}
    known |= {text: (atom,) for text, atom in zip(predicates, formula.atoms, strict=True)}
    unspaced = {"".join(text.split()): covered for text, covered in known.items()}
    chosen = []
    for key, scale in scales.items():
        if (covered := known.get(key, unspaced.get("".join(str(key).split())))) is None:
            raise TwtlError(
                f"a scale is given for {key!r}, which is not in the formula."
                f"{near_miss(str(key), known)} Its predicates are: {', '.join(predicates)}"
            )
        chosen.append((covered, _positive(scale)))
    # The scale of a predicate takes precedence over that of a name which covers it.
    chosen.sort(key=lambda pair: -len(pair[0]))
    by_atom = {atom: scale for covered, scale in chosen for atom in covered}
    return np.array([by_atom.get(atom, 1.0) for atom in formula.atoms])


def _positive(scale: object) -> float:
    if not (isinstance(scale, Real) and 0 < float(scale) < math.inf):
        raise TwtlError(f"a scale is a finite number above 0, not {scale!r}")
    return float(scale)
