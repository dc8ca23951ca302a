"""What comes before the dense layers: the image encoder, or a task's own module."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from appo._arrays import Array, Arrays, Floats
from appo._errors import AppoError, blaming
from appo.networks._architecture import Architecture
from appo.tasks._task import imported

IMAGE_FEATURES = 128
_CHANNELS_LAST = 2048
"""From this many bytes of image, a gradient is quicker with the channels as the last axis."""
_PROBED = 3


def image_encoder(shape: tuple[int, ...]) -> nn.Module:
    """Strided convolutions until the image is at most 8 by 8, and then `IMAGE_FEATURES`."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    while max(height, width) > 8:
        wider = 32 if layers else 16
        stride = 4 if max(height, width) > 64 else 2
        layers += [nn.Conv2d(channels, wider, stride + 1, stride, stride // 2), nn.ReLU(True)]
        channels, height, width = wider, -(-height // stride), -(-width // stride)
    layers += [nn.Flatten(), nn.Linear(channels * height * width, IMAGE_FEATURES), nn.ReLU(True)]
    return nn.Sequential(*layers)


def pixels(image: Tensor) -> Tensor:
    """Bytes (n, c, h, w) as numbers from 0 to 1, laid out as the convolutions are fastest."""
    large = image.shape[1] > 1 and math.prod(image.shape[1:]) >= _CHANNELS_LAST
    layout = torch.channels_last if large and torch.is_grad_enabled() else torch.contiguous_format
    return image.to(torch.float32, memory_format=layout).div_(255)


class ArrayEncoder(nn.Module):
    """The image encoder of a dense network, on the CPU and on arrays."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder = image_encoder(shape)
        self.shapes = {name: tuple(p.shape) for name, p in self.named_parameters()}

    def adopt(self, weights: Arrays, gradients: Arrays) -> None:
        """From now on the parameters and their gradients lie in these arrays."""
        for name, parameter in self.named_parameters():
            parameter.data = torch.from_numpy(weights[name])
            parameter.grad = torch.from_numpy(gradients[name])

    def codes(self, image: Array) -> Floats:
        """Features (n, IMAGE_FEATURES) of bytes (n, c, h, w)."""
        with torch.inference_mode():
            return self.trace(image)[0]

    def trace(self, image: Array) -> tuple[Floats, Callable[[Floats], None]]:
        """The same, with a function that takes a gradient by them back to the parameters."""
        codes = self.encoder(pixels(torch.from_numpy(image)))
        return codes.detach().numpy(), lambda slope: codes.backward(torch.from_numpy(slope))


class OwnBody(nn.Module):
    """The task's `network`, once for the actor and once for the critic. An image's is shared."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        inputs, shape = architecture.inputs, architecture.image_shape
        self._sees = bool(shape[0])
        # Nothing is known of the module's first layer, so a change of scale is taken up here.
        self.shift, self.stretch = nn.Buffer(torch.zeros(inputs)), nn.Buffer(torch.ones(inputs))
        self.sides = nn.ModuleList(_made(architecture) for _ in range(1 if self._sees else 2))
        given = self._arguments(torch.zeros(_PROBED, inputs), torch.zeros(_PROBED, *shape))
        with torch.no_grad(), blaming("The task's network, given a batch,"):
            codes = [side(*given) for side in self.sides][-1]
        if not (isinstance(codes, Tensor) and codes.dim() == 2 and len(codes) == _PROBED):
            found = tuple(codes.shape) if isinstance(codes, Tensor) else type(codes).__name__
            raise AppoError(
                "The task's network must give one tensor with a row for each state, "
                f"and for {_PROBED} states it gave {found}."
            )
        self.width = codes.shape[1]

    def forward(self, inputs: Tensor, image: Tensor | None) -> Tensor:
        given = self._arguments(inputs, image)
        return torch.stack([side(*given) for side in self.sides])

    def _arguments(self, inputs: Tensor, image: Tensor | None) -> tuple[Tensor, ...]:
        features = inputs * self.stretch + self.shift
        return (features, image / 255) if self._sees and image is not None else (features,)

    def absorb(self, shift: Tensor, stretch: Tensor) -> None:
        self.shift.addcmul_(shift, self.stretch)
        self.stretch.mul_(stretch)


def _made(architecture: Architecture) -> nn.Module:
    make, shape = imported(architecture.module, "network"), architecture.image_shape
    if isinstance(make, nn.Module):
        raise AppoError("The task's network is a module. Give its class, or a function to make it.")
    sizes = (architecture.inputs, shape) if shape[0] else (architecture.inputs,)
    with blaming(f"The task's network, called with {', '.join(map(str, sizes))},"):
        # A part that it hands out twice would tie the frozen clone to the policy that learns.
        module = copy.deepcopy(make(*sizes))
    if not isinstance(module, nn.Module):
        raise AppoError(f"The task's network gave {type(module).__name__}, and no torch module.")
    return module.to("cpu", torch.float32).eval()
