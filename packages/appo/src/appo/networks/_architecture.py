"""What the dense and the torch network share: their sizes, and layers that are stored in pairs."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

from appo._arrays import Arrays
from appo.environment._problem import Problem


class Architecture(NamedTuple):
    inputs: int
    image_shape: tuple[int, ...]
    hidden: tuple[int, ...]
    """The units of each hidden layer."""
    outputs: int
    module: Any = None
    """The task's `network`, which takes the place of the image encoder and the hidden layers."""

    @classmethod
    def of(cls, problem: Problem, hidden: int | tuple[int, ...]) -> Self:
        """For rows that hold a distribution of actions and then the gate."""
        layers = (hidden, hidden) if isinstance(hidden, int) else hidden
        module, image = problem.task.network, problem.observations.image_shape
        layers = layers if module is None else ()
        return cls(problem.width, image, layers, problem.actions.width + 1, module)

    @property
    def is_dense(self) -> bool:
        """Whether it has dense layers alone."""
        return not self.image_shape[0] and self.module is None

    def layers(self, inputs: int) -> dict[str, tuple[int, ...]]:
        """The shapes of w1, b1, w2 and so on, each for the actor and then for the critic."""
        shapes: dict[str, tuple[int, ...]] = {}
        for depth, (below, above) in enumerate(pairwise((inputs, *self.hidden, self.outputs)), 1):
            shapes |= {f"w{depth}": (2, below, above), f"b{depth}": (2, 1, above)}
        return shapes


class PairedLayers:
    """The methods of a `Network` that are the same for arrays and for tensors."""

    architecture: Architecture
    weights: dict[str, Any]
    """Views of all that is saved, by the names in a checkpoint."""
    gradients: dict[str, Any]

    def _given(self, array: Any) -> Any:
        """An array, as the kind of thing that the weights are."""
        return array

    def load(self, arrays: Arrays) -> None:
        if f"w{self._depth + 1}" in arrays:
            raise ValueError(f"it has more than {self._depth} layers")
        for name, own in self.weights.items():
            if arrays[name].shape != (shape := tuple(own.shape)):
                raise ValueError(f"{name} has the shape {arrays[name].shape}, not {shape}")
            own[...] = self._given(arrays[name])

    def last_layer(self, side: int) -> tuple[Any, Any]:
        return self.weights[f"w{self._depth}"][side], self.weights[f"b{self._depth}"][side]

    def absorb(self, shift: Any, stretch: Any) -> None:
        weights = self.weights["w1"][:, : len(stretch)]
        self.weights["b1"] += self._given(shift)[None] @ weights
        weights *= self._given(stretch)[:, None]

    def blind_gate(self) -> None:
        self.gradients[f"w{self._depth}"][0, :, -1] = 0

    @property
    def _depth(self) -> int:
        return len(self.architecture.hidden) + 1
