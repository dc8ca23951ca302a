"""Robustness on torch tensors of any device, with gradients.

>>> import torch, twtl.torch
>>> x = torch.tensor([0.0, 1.0, 2.0, 0.0], requires_grad=True)
>>> twtl.torch.robustness(twtl.parse("[H^1 x > 0.5]^[0,3]"), {"x": x}).backward()
>>> x.grad.tolist()
[0.0, 1.0, 0.0, 0.0]
"""

from twtl.torch._robustness import robustness, robustness_signal, smoothing_bound

__all__ = ["robustness", "robustness_signal", "smoothing_bound"]
