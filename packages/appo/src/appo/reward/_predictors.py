"""The predictor of eq. 13. What it says is only ever used for shaping."""

from typing import Protocol, runtime_checkable

from appo._arrays import Mask, Signals
from appo._errors import AppoError
from appo.environment._problem import State
from appo.tasks._task import Task, imported


@runtime_checkable
class Predictor(Protocol):
    """Foresees the task's signals in n environments."""

    stride: int
    """How many steps each predicted value stands for."""

    def predict(self, state: State, signals: Signals) -> Signals | None:
        """The signals after this step, each of shape (n, k), or None if they will stay as they are.

        A vector has one more axis, the last. It is called once a step. The last value is taken
        to hold up to the horizon.
        """

    def reset(self, mask: Mask) -> None:
        """Forget the episodes that have ended."""


class HoldLast:
    """Predicts that nothing will change, and so needs no data."""

    stride = 1

    def predict(self, state: State, signals: Signals) -> None:
        return None

    def reset(self, mask: Mask) -> None:
        """There is nothing to forget."""


def task_predictor(task: Task) -> Predictor:
    """The task's predictor, or else hold-last."""
    predictor = HoldLast() if task.predictor is None else imported(task.predictor, "predictor")
    if not isinstance(predictor, Predictor):
        raise AppoError("The task's predictor must be an object with stride, predict and reset.")
    return predictor
