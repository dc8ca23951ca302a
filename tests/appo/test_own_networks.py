"""Whole runs with other layers, with a task's own module, and on the code for a GPU."""

import shutil
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import appo
from appo.commands._train import main
from appo.runs._checkpoint import read_checkpoint

TINY = {"steps": 512, "envs": 4, "evaluation_episodes": 2, "quiet": True, "method": "ppo"}
CPU, AS_A_GPU = appo.Machine(device="cpu"), appo.Machine(device="cpu:0")


class Gated(nn.Module):
    """With a buffer, a part that is frozen and a part that is never used."""

    def __init__(self, inputs):
        super().__init__()
        self.frozen, self.unused = nn.Linear(inputs, 32).requires_grad_(False), nn.Linear(2, 2)
        self.layers = nn.Sequential(nn.LazyLinear(64), nn.BatchNorm1d(64), nn.GLU())

    def forward(self, features):
        return self.layers(self.frozen(features))


class Seeing(nn.Module):
    def __init__(self, inputs, image_shape):
        super().__init__()
        self.convolution = nn.Conv2d(image_shape[0], 4, 8, 8)

    def forward(self, features, image):
        return torch.cat([features, self.convolution(image).flatten(1)], dim=1)


class Lamp(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (28, 28, 3), np.uint8)
    action_space = gym.spaces.Box(-1, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(28, 28, 3), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"lit": action[0] > 0}


def lamp(**keys):
    return appo.Task(Lamp, "H^1 lit", info=["lit"], **keys)


@pytest.mark.parametrize(("network", "machine"), [(None, AS_A_GPU), (Gated, CPU)])
def test_a_task_is_learned(corridor, tmp_path, network, machine):
    task = corridor(network=network)
    options = {"steps": 16_000, "hidden": (32, 16, 16), "method": "shaping", "quiet": True}
    run = appo.train(task, out=tmp_path, machine=machine, **options)
    assert run.summary["success_rate"] > 0.9
    assert appo.evaluate(tmp_path, task, episodes=50).success_rate > 0.9


@pytest.mark.parametrize("first", [CPU, AS_A_GPU], ids=["from the CPU", "from a device"])
@pytest.mark.parametrize("kind", ["numbers", "image", "own"])
def test_a_run_goes_on_alike_on_either_device(corridor, tmp_path, first, kind):
    task = {"numbers": corridor(), "image": lamp(), "own": corridor(network=Gated)}[kind]
    options, ends = TINY | {"hidden": (8, 6, 4), "entropy": 0.01, "epochs": 2}, []
    appo.train(task, out=tmp_path / "run", machine=first, **options)
    start = read_checkpoint(tmp_path / "run").groups
    for index, machine in enumerate([CPU, AS_A_GPU]):
        out = shutil.copytree(tmp_path / "run", tmp_path / str(index))
        appo.train(task, out=out, resume=True, machine=machine, steps=640, quiet=True)
        ends.append(read_checkpoint(out).groups)
    assert ends[0]["optimiser"]["steps"] > start["optimiser"]["steps"]
    for group in ("policy", "optimiser"):
        assert ends[0][group].keys() == ends[1][group].keys()
        for name, array in ends[0][group].items():
            np.testing.assert_allclose(ends[1][group][name], array, atol=1e-4, rtol=1e-3)


def test_cloning_and_the_scout_work_on_a_device(corridor, tmp_path):
    def script(observations, stage):
        return (stage == 0).astype(int)

    options = TINY | {"method": "appo", "steps": 2048, "evaluation_episodes": 40}
    task = corridor(offline=script, network=Gated)
    summary = appo.train(task, out=tmp_path / "a", machine=AS_A_GPU, **options).summary
    assert summary["clone_error"] == 0 and summary["success_rate"] > 0.5
    appo.train(corridor(), out=tmp_path / "b", machine=AS_A_GPU, **options)
    assert read_checkpoint(tmp_path / "b").groups["scout"]


@pytest.mark.parametrize(("network", "suffix"), [(Seeing, "pt2"), (None, "pt2"), (None, "onnx")])
def test_an_export_acts_as_the_agent_does(tmp_path, network, suffix):
    task, path = lamp(network=network), tmp_path / f"policy.{suffix}"
    appo.train(
        task, out=tmp_path / "run", machine=AS_A_GPU, hidden=(5,), learning_rate=1e-5, **TINY
    )
    agent, states, actions = appo.load(tmp_path / "run", task), [], []
    agent.policy.network.last_layer(0)[0][:] *= 30
    for seed in range(3):
        agent.reset()
        actions.append(agent(Lamp().reset(seed=seed)[0], greedy=True))
        states.append(agent.state)
    given = {k: np.concatenate([getattr(s, k) for s in states]) for k in ("features", "image")}
    agent.export(path)
    if suffix == "pt2":
        graph = torch.export.load(path).module()
        found = graph(*map(torch.tensor, given.values())).detach().numpy()
    else:
        (found,) = pytest.importorskip("onnxruntime").InferenceSession(path).run(None, given)
    assert np.ptp(actions) > 1e-3 and found == pytest.approx(np.array(actions), abs=1e-5)


def test_the_seed_decides_a_modules_first_weights_and_nothing_frozen_moves(corridor, tmp_path):
    state, found = torch.get_rng_state(), []
    for index, (seed, steps) in enumerate([(0, 256), (0, 512), (1, 256)]):
        options = TINY | {"seed": seed, "steps": steps, "entropy": 0.1}
        appo.train(corridor(network=Gated), out=tmp_path / str(index), **options)
        found.append(read_checkpoint(tmp_path / str(index)).groups["policy"])
    frozen, learned = "own.sides.0.frozen.weight", "own.sides.0.layers.0.weight"
    assert (found[0][frozen] == found[1][frozen]).all()
    assert (found[0][learned] != found[1][learned]).any()
    assert (found[0][frozen] != found[2][frozen]).all()
    assert torch.equal(state, torch.get_rng_state())


def test_a_task_file_names_a_module_that_loading_never_imports_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = "import torch\ndef make(inputs): return torch.nn.Linear(inputs, 4)"
    (tmp_path / "own_layers.py").write_text(code)
    text = 'env = "CartPole-v1"\nobservation = {x = 0}\nformula = "H^5 x < 1"\n'
    (file := tmp_path / "task.toml").write_text(text + 'network = "own_layers:make"')
    run = appo.train(file, out=tmp_path / "run", **TINY).folder
    del sys.modules["own_layers"]
    for use in (appo.load, appo.evaluate):
        with pytest.raises(appo.AppoError, match="Give the task as well"):
            use(run)
    assert "own_layers" not in sys.modules
    assert appo.load(run, file)(np.zeros(4)) in (0, 1)

    plain = replace(appo.load_task(file), network=None)
    with pytest.raises(appo.AppoError, match="is own_layers:make, and this task's is appo's own"):
        appo.load(run, plain)
    with pytest.raises(appo.AppoError, match="is own_layers:make, and this task's is appo's own"):
        appo.train(plain, out=tmp_path / "next", start_from=run, **TINY)
    with pytest.raises(appo.AppoError, match=r"does not fit its task: .* own\.sides\.0\.bias"):
        appo.load(run, replace(plain, network=lambda inputs: nn.Linear(inputs, 4, bias=False)))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(3, 3), "is a module. Give its class"),
        (nn.Linear, r"called with \d+, raised TypeError"),
        (lambda inputs: 3, "gave int, and no torch module"),
        (lambda inputs: nn.Linear(inputs + 1, 3), "given a batch, raised RuntimeError"),
        (lambda inputs: nn.GRU(inputs, 3), "one tensor with a row for each state.* gave tuple"),
        (lambda inputs: nn.Flatten(0), r"for 3 states it gave \(\d+,\)"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(corridor, tmp_path, network, message):
    with pytest.raises(appo.AppoError, match=message):
        appo.train(corridor(network=network), out=tmp_path / "run", **TINY)


@pytest.mark.parametrize(("typed", "units"), [("6", [6, 6]), ("7x6x5", [7, 6, 5])])
def test_the_command_line_takes_the_layers_as_one_word(tmp_path, typed, units):
    options = "--steps 256 --envs 4 --method ppo --evaluation-episodes 1"
    main([*options.split(), "--out", str(tmp_path), "--hidden", typed, "cart-pole"])
    weights = appo.load(tmp_path).policy.network.arrays()
    assert [weights[f"b{i + 1}"].shape[2] for i in range(len(weights) // 2 - 1)] == units
    main(["cart-pole", "--out", str(tmp_path), "--resume", "--hidden", typed, "--steps", "384"])
    assert read_checkpoint(tmp_path).header.steps == 384


@pytest.mark.parametrize("hidden", [0, [], [8, 0], "8x", "wide", 10**6, [8] * 65, 1.5])
def test_layers_that_make_no_sense_are_refused(hidden):
    with pytest.raises(appo.AppoError, match="hidden"):
        appo.Settings().changed({"hidden": hidden})
