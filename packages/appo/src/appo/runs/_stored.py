"""A task's own offline policy or predictor, with its weights kept in the run."""

from typing import Any, Protocol, Self, runtime_checkable

from appo._arrays import Array
from appo._errors import AppoError
from appo.tasks._task import imported


@runtime_checkable
class Storable(Protocol):
    """An `OfflinePolicy` or a `Predictor` with these methods has its weights saved with a run.

    The run then acts the same, whatever becomes of the files that the object was made from.
    """

    def arrays(self) -> dict[str, Array]:
        """Its weights, by name."""

    def with_arrays(self, arrays: dict[str, Array]) -> Self:
        """A new object like this one, with those weights."""


def restored(part: Any, key: str, groups: dict[str, dict[str, Array]]) -> Any:
    """The object that a task gives for `key`, with the weights that a checkpoint holds for it."""
    part = imported(part, key)
    if key not in groups:
        return part
    if not isinstance(part, Storable):
        raise AppoError(f"The run holds weights for its {key}, which has no method with_arrays.")
    return part.with_arrays(groups[key])
