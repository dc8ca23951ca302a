"""What the rest of appo knows of a network."""

from collections.abc import Callable
from typing import Any, Protocol

from appo._arrays import Array, Arrays, Floats
from appo.environment._problem import Problem
from appo.networks._architecture import Architecture
from appo.networks._dense import DenseNetwork

ACTOR, CRITIC = 0, 1


class Saved(Protocol):
    """Something whose state goes into a checkpoint."""

    def arrays(self) -> Arrays:
        """A copy of its state, by name."""

    def load(self, arrays: Arrays) -> None:
        """Take up such a state, and pass over other names."""


class Optimiser(Saved, Protocol):
    def step(self, rate: float) -> None:
        """Follow the gradient that has been accumulated, and clear it."""


class Network(Saved, Protocol):
    """An actor and a critic with rows of one width. The critic's value is first in its row."""

    device: str
    """Where its weights lie. Unless that is "cpu", it is an `OnDevice`."""

    def outputs(self, inputs: Floats, image: Array) -> Floats:
        """Rows of shape (2, n, width), from normalised inputs (n, k) and bytes (n, c, h, w)."""

    def trace(self, inputs: Floats, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        """The same, with a function that takes a gradient by them back to the parameters."""

    def graph(self) -> Any:
        """A copy on the CPU, as a torch module that gives the same from tensors. For export."""

    def optimiser(self) -> Optimiser:
        """A new one."""

    def last_layer(self, side: int) -> tuple[Any, Any]:
        """Views of one side's weights (hidden, width) and biases (1, width): arrays or tensors."""

    def absorb(self, shift: Floats, stretch: Floats) -> None:
        """From now on compute from inputs x what `x * stretch + shift` gave before."""

    def blind_gate(self) -> None:
        """Drop the gradient by which the actor's last output would come to depend on the state."""


class OnDevice(Network, Protocol):
    """A network whose update stays on its device."""

    @property
    def module(self) -> Any:
        """Gives `outputs` from tensors there. Autograd takes a gradient to the optimiser."""


def make_network(
    problem: Problem, hidden: int | tuple[int, ...], seed: int | None, device: str
) -> Network:
    """The faster kind of network for this device. With no seed its weights are to be loaded."""
    architecture = Architecture.of(problem, hidden)
    if architecture.module is None and device == "cpu":
        return DenseNetwork(architecture, seed)
    from appo.networks._torch import TorchNetwork

    return TorchNetwork(architecture, seed, device)
