"""A trained policy as one graph, for runtimes that have no appo."""

import io
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from appo._atomic import check_new, replacing
from appo._errors import AppoError, require
from appo.environment._problem import Problem
from appo.policy._normaliser import LIMIT
from appo.policy._policy import Policy
from appo.policy._tensors import restricted

FORMAT_VERSION = 1
_CARD = "appo"


def export_policy(policy: Policy, problem: Problem, path: Path) -> None:
    """Write the greedy policy as ONNX (.onnx) or as a `torch.export` program (.pt2)."""
    check_new(path, (".onnx", ".pt2"))
    inputs = {"features": torch.zeros(2, problem.width)}
    if problem.observations.shown:
        inputs["image"] = torch.zeros(2, *problem.observations.image_shape, dtype=torch.uint8)
    if problem.masks.name is not None:
        inputs["legal"] = torch.ones(2, problem.actions.width, dtype=torch.bool)
    graph, example = _Greedy(policy, list(inputs)).eval(), tuple(inputs.values())
    batch = torch.export.Dim("batch")
    others, card = tuple({0: batch} for _ in example[1:]), json.dumps(_card(problem))
    shapes = ({0: batch}, others) if others else ({0: batch},)
    buffer = io.BytesIO()
    if path.suffix.lower() == ".pt2":
        exported = torch.export.export(graph, example, dynamic_shapes=shapes)
        torch.export.save(exported, buffer, extra_files={_CARD: card})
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
        program.model.metadata_props[_CARD] = card
        buffer.write(program.model_proto.SerializeToString())
    with replacing(path) as file:
        file.write(buffer.getvalue())


def _card(problem: Problem) -> dict[str, Any]:
    """All that it takes to make the graph's inputs from an environment's observations."""
    task, layout, sources = problem.task, problem.observations, problem.sources
    index = {place: number for number, place in enumerate(layout.places)}
    signals: dict[str, Any] = dict.fromkeys(problem.formula.signals)
    for name in signals.keys() & sources.observed.keys():
        part, columns = sources.observed[name]
        numbers = [index[part, column] for column in columns]
        signals[name] = numbers if name in sources.vectors else numbers[0]
    return {
        "version": FORMAT_VERSION,
        "formula": task.formula,
        # Written out, a name could split one hold's features into several.
        "predicates": dict(task.predicates),
        "semantics": task.reading,
        "repeats": task.mode != "once",
        "observation": [part.path for part in layout.parts],
        "signals": signals,
        "features": problem.feature_names,
        "inputs": layout.codes,
        "clock_steps": problem.episode_steps if problem.ends_on_time else None,
        "action_mask": problem.masks.part.path if problem.masks.part else problem.masks.name,
    }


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

    def __init__(self, policy: Policy, names: list[str]) -> None:
        super().__init__()
        self.names = names
        if not isinstance(policy.offline, Policy | None):
            raise AppoError("This mixture holds an offline policy in Python, which has no graph.")
        self.online = _Actor(policy)
        self.offline = None if policy.offline is None else _Actor(policy.offline)
        self.actions = actions = policy.actions
        self.numbers = nn.Buffer(torch.tensor(actions.numbers).float())

    def forward(self, features: Tensor, *others: Tensor) -> Tensor:
        named = dict(zip(self.names[1:], others, strict=True))
        image, legal = named.get("image"), named.get("legal")
        rows, actions = self.online(features, image), self.actions
        if self.offline is not None:
            rows = torch.where(rows[:, -1:] >= 0, rows, self.offline(features, image))
        offset, scale, low, high = self.numbers.unbind()
        if actions.choices:
            logits = rows[:, :-1] if legal is None else restricted(rows[:, :-1], legal)
            groups = logits.split(list(actions.choices), dim=1)
            values = torch.stack([group.argmax(dim=1) for group in groups], dim=1) + offset.long()
        else:
            values = (rows[:, : actions.size] * scale + offset).clamp(low, high)
        result: Tensor = values.reshape(-1, *actions.shape)
        return result
