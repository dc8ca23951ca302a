"""The `info` dictionaries of several environments, as one batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def batch_infos(infos: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Gymnasium's form: an array for each key, and a mask `_key` of the environments that gave it.

    Gymnasium's own batching takes an array's type from the first environment, so that one
    environment's `0` turns the next one's `0.7` into 0.
    """
    batch: dict[str, Any] = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info[key] for info in infos if key in info]
        given = np.array([key in info for info in infos])
        if all(isinstance(value, Mapping) for value in values):
            batch[key] = batch_infos([info.get(key, {}) for info in infos])
        else:
            array = _array(values)
            batch[key] = np.zeros((len(infos), *array.shape[1:]), array.dtype)
            batch[key][given] = array
        batch[f"_{key}"] = given
    return batch


def _array(values: list[Any]) -> Any:
    plain = all(isinstance(value, int | float | np.generic | np.ndarray) for value in values)
    if plain and len({getattr(value, "shape", ()) for value in values}) == 1:
        return np.array(values)
    return np.fromiter(values, object)
