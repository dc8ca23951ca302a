"""A trained policy as one graph, for runtimes that have no appo."""

import io
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from appo._atomic import check_new, replacing
from appo._errors import AppoError, require
from appo.environment._problem import Problem
from appo.policy._normaliser import LIMIT
from appo.policy._policy import Policy


def export_policy(policy: Policy, problem: Problem, path: Path) -> None:
    """Write the greedy policy as ONNX (.onnx) or as a `torch.export` program (.pt2)."""
    check_new(path, (".onnx", ".pt2"))
    inputs = {"features": torch.zeros(2, problem.width)}
    if problem.observations.shown:
        inputs["image"] = torch.zeros(2, *problem.observations.image_shape, dtype=torch.uint8)
    graph, example = _Greedy(policy).eval(), tuple(inputs.values())
    batch = torch.export.Dim("batch")
    shapes = tuple({0: batch} for _ in inputs)
    buffer = io.BytesIO()
    if path.suffix.lower() == ".pt2":
        torch.export.save(torch.export.export(graph, example, dynamic_shapes=shapes), buffer)
    else:
        require("onnxscript", "onnxscript")
        # The exporter reports on packages and operators that this graph does not use.
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                example,
                input_names=list(inputs),
                output_names=["action"],
                dynamic_shapes=shapes,
                verbose=False,
            )
        assert program is not None
        buffer.write(program.model_proto.SerializeToString())
    with replacing(path) as file:
        file.write(buffer.getvalue())


class _Actor(nn.Module):
    """One policy's normaliser and actor."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network = policy.network.graph()
        self.shift = nn.Buffer(torch.tensor(policy.normaliser.shift))
        self.gain = nn.Buffer(torch.tensor(policy.normaliser.gain))

    def forward(self, features: Tensor, image: Tensor | None) -> Tensor:
        inputs = ((features - self.shift) * self.gain).clamp(-LIMIT, LIMIT)
        rows: Tensor = self.network(inputs, image)[0]
        return rows


class _Greedy(nn.Module):
    """The likeliest action of the mixture's heavier half, in the environment's own units."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        if not isinstance(policy.offline, Policy | None):
            raise AppoError("This mixture holds an offline policy in Python, which has no graph.")
        self.online = _Actor(policy)
        self.offline = None if policy.offline is None else _Actor(policy.offline)
        self.actions = actions = policy.actions
        self.numbers = nn.Buffer(torch.tensor(np.array(actions.numbers)).float())

    def forward(self, features: Tensor, image: Tensor | None = None) -> Tensor:
        rows, actions = self.online(features, image), self.actions
        if self.offline is not None:
            rows = torch.where(rows[:, -1:] >= 0, rows, self.offline(features, image))
        offset, scale, low, high = self.numbers.unbind()
        if actions.choices:
            groups = rows[:, :-1].split(list(actions.choices), dim=1)
            values = torch.stack([group.argmax(dim=1) for group in groups], dim=1) + offset.long()
        else:
            values = (rows[:, : actions.size] * scale + offset).clamp(low, high)
        result: Tensor = values.reshape(-1, *actions.shape)
        return result
