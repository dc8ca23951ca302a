"""Which actions are legal, from an entry of the observation or of `info`."""

from typing import Any

import numpy as np

from appo._arrays import Mask
from appo._errors import AppoError
from appo.environment._signals import entry, plain_array
from appo.environment._spaces import Actions, Observations

UNRESTRICTED: Mask = np.empty((0, 0), bool)


class Masks:
    """Reads a task's action mask, as a flag for each choice of each of an action's entries."""

    def __init__(self, name: str | None, layout: Observations, actions: Actions) -> None:
        self.name, self._actions = name, actions
        self.part = next((part for part in layout.parts if name and part.name == name), None)
        """The part of the observation that holds it, if one does."""
        self.in_info = name is not None and self.part is None

    def check(self) -> None:
        if self.name is not None and not self._actions.choices:
            raise AppoError("An action_mask needs discrete actions, and these are continuous.")

    def of(self, observation: Any, backend: Any, count: int) -> Mask:
        """The masks (count, choices) of environments that are about to act."""
        info = getattr(backend, "info", None) if self.in_info else {}
        if info is None:
            raise AppoError("For an action_mask in info, the batched_env must keep `info`.")
        return self.at(observation, info, count)

    def at(self, observation: Any, info: dict[str, Any], count: int) -> Mask:
        """The same from a batch of infos. They have no columns if the task has no mask."""
        if self.name is None:
            return np.empty((count, 0), bool)
        try:
            values = self.part.of(observation) if self.part else entry(info, self.name)
        except AppoError as error:
            raise AppoError(
                "The action_mask is no key of the observation, so each step and each reset must "
                f"give it in info. {error}"
            ) from None
        return self.read(values, count)

    def read(self, values: Any, count: int) -> Mask:
        """Masks as environments give them, checked."""
        actions, flags = self._actions, np.atleast_1d(plain_array(values))
        if flags.dtype == object:
            # Gymnasium's mask of a MultiDiscrete is a tuple of arrays.
            flags = plain_array(np.fromiter((np.r_[row] for row in flags), object))
        fits = flags.size == count * actions.width and flags.dtype.kind in "biuf"
        if not fits or not ((flags == 0) | (flags == 1)).all():
            raise AppoError(
                f"The action_mask {self.name!r} must be {actions.width} flags of 0 or 1, one for "
                f"each choice of each entry of an action, and is {flags[0]!s:.80}."
            )
        legal: Mask = flags.reshape(count, actions.width) != 0
        if not np.logical_or.reduceat(legal, actions.firsts, axis=1).all():
            raise AppoError(f"The action_mask {self.name!r} leaves no legal action to take.")
        return legal
