"""Kernels whose sums may be reordered, so that the compiler can do several terms at once."""

from functools import partial

import twtl

vectorised = partial(twtl.kernel, fastmath={"contract", "reassoc", "nsz"})
