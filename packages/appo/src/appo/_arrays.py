"""Names for the array types that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Signals: TypeAlias = dict[str, Array]
Arrays: TypeAlias = dict[str, Array]
Groups: TypeAlias = dict[str, Arrays]
"""What a checkpoint holds: arrays by name for each of the policy, the clone and so on."""
