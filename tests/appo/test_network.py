"""The dense layers, the torch network and both kinds of Adam, against torch and each other."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.overrides import TorchFunctionMode

from appo import Machine, Settings, Task
from appo.environment._problem import Problem
from appo.networks._architecture import Architecture
from appo.networks._dense import DenseNetwork
from appo.networks._device import placed
from appo.networks._kernels import add_and_tanh
from appo.networks._torch import TorchNetwork
from appo.policy._mixture import log_density, restrict
from appo.policy._policy import Policy, draw
from appo.ppo._scaling import Scaling
from appo.ppo._update import update
from appo.ppo._window import Batch

NO_IMAGE = (0, 0, 0)
AS_A_GPU = "cpu:0"
"""Any name but "cpu" gets the code that a GPU does."""


def scramble(network, size=0.2):
    rng = np.random.default_rng(1)
    noise = {
        k: size * rng.standard_normal(a.shape, np.float32) for k, a in network.arrays().items()
    }
    network.load({name: array + noise[name] for name, array in network.arrays().items()})
    return network


@pytest.mark.parametrize(
    ("count", "inputs", "image_shape", "hidden", "device"),
    [
        (1, 1, NO_IMAGE, (1, 1), None),
        (37, 7, NO_IMAGE, (64, 64), None),
        (256, 3, NO_IMAGE, (19,), None),
        (9, 3, NO_IMAGE, (12, 7, 5, 6), None),
        (9, 3, NO_IMAGE, (12, 7, 5), AS_A_GPU),
        (5, 2, (1, 16, 16), (8, 8), None),
        (5, 2, (3, 30, 28), (8, 8), None),
        (5, 2, (3, 16, 20), (8, 8), AS_A_GPU),
    ],
)
def test_training_steps_are_those_of_autograd_and_torchs_adam(
    count, inputs, image_shape, hidden, device
):
    sizes = Architecture(inputs, image_shape, hidden, 5)
    ours = scramble(TorchNetwork(sizes, 0, device) if device else DenseNetwork(sizes, 0))
    theirs, rng = ours.graph(), np.random.default_rng(0)
    optimiser, adam = ours.optimiser(), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for size in (3, 1e-3, 1, 0.1):
        features = 3 * rng.standard_normal((count, inputs), np.float32)
        image = rng.integers(256, size=(count, *image_shape), dtype=np.uint8)
        slope = size * rng.standard_normal((2, count, 5), np.float32) / count
        expected = theirs(torch.tensor(features), torch.tensor(image))
        rows, backward = ours.trace(features, image)
        assert rows == pytest.approx(expected.detach().numpy(), abs=2e-4)
        assert ours.outputs(features, image) == pytest.approx(rows, abs=1e-4 * any(image_shape))

        backward(slope)
        expected.backward(torch.tensor(slope))
        for own, other in zip(ours.gradients.values(), theirs.parameters(), strict=True):
            np.testing.assert_allclose(own, other.grad, atol=1e-4 * size, rtol=1e-3)
        optimiser.step(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
        adam.zero_grad()
        for own, other in zip(ours.arrays().values(), theirs.parameters(), strict=True):
            np.testing.assert_allclose(own, other.detach(), atol=3e-4, rtol=0)
            # Rounding errors would otherwise grow from step to step.
            other.data = torch.tensor(own)


def test_the_layers_are_those_that_were_asked_for():
    network = scramble(DenseNetwork(Architecture(3, NO_IMAGE, (6, 5, 4), 2), 0))
    w, x = network.arrays(), np.float32([[1, -2, 0.5]])
    assert [w[f"w{i}"].shape[1:] for i in (1, 2, 3, 4)] == [(3, 6), (6, 5), (5, 4), (4, 2)]
    hidden = np.tanh(
        np.tanh(np.tanh(x @ w["w1"] + w["b1"]) @ w["w2"] + w["b2"]) @ w["w3"] + w["b3"]
    )
    assert network.outputs(x, None) == pytest.approx(hidden @ w["w4"] + w["b4"], abs=1e-5)


def test_the_tanh_is_exact_to_single_precision_and_keeps_nan():
    x = np.append(np.linspace(-30, 30, 100_000), [np.inf, np.nan]).astype(np.float32)
    found = add_and_tanh(x.reshape(2, -1, 1).copy(), np.zeros((2, 1, 1), np.float32)).ravel()
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), atol=5e-7, rtol=0)


def problem_of(actions, image=None, network=None):
    observations = {"x": spaces.Box(-1, 1, (3,))}
    if image:
        observations["image"] = spaces.Box(0, 255, image, np.uint8)
    task = Task("unused", "[x[0] > 0]^[0,5]", network=network)
    return Problem.of_env(task, spaces.Dict(observations), actions, 10)


def own_module(inputs):
    return torch.nn.Sequential(torch.nn.Linear(inputs, 6), torch.nn.Dropout(), torch.nn.ELU())


KINDS = [("cpu", None), (AS_A_GPU, None), ("cpu", own_module)]


@pytest.mark.parametrize(("device", "module"), KINDS)
def test_a_copy_of_a_network_that_has_run_follows_its_own_weights(device, module):
    problem = problem_of(spaces.Discrete(2), network=module)
    network = scramble(Policy(problem, 4, 0, device).network)
    given = np.ones((1, problem.width), np.float32), np.empty((1, *NO_IMAGE), np.uint8)
    before = network.outputs(*given)
    other = copy.deepcopy(network)
    for side in (0, 1):
        other.last_layer(side)[1][:] += 1
    assert other.device == "cpu"
    assert other.outputs(*given) == pytest.approx(before + 1)
    assert network.outputs(*given) == pytest.approx(before)


@pytest.mark.parametrize(("device", "module"), KINDS)
def test_following_the_scale_of_the_inputs_changes_no_output(device, module):
    problem, rng = problem_of(spaces.Discrete(2), network=module), np.random.default_rng(0)
    scramble((policy := Policy(problem, 4, 0, device)).network)
    given = rng.random((5, problem.width), np.float32), np.empty((5, *NO_IMAGE), np.uint8)
    before = policy.outputs(*given)
    for mean in (3, -1):
        policy.rescale_inputs(rng.normal(mean, 2, (50, problem.width)))
    assert policy.outputs(*given) == pytest.approx(before, abs=1e-5)


def made_up_batch(policy, problem, mixed, masked, count=50):
    """Steps of a policy that differs from this one, so that some ratios are clipped."""
    rng, layout = np.random.default_rng(2), problem.actions
    inputs = rng.standard_normal((count, problem.width), np.float32)
    image = rng.integers(256, size=(count, *problem.observations.image_shape), dtype=np.uint8)
    legal = rng.random((count, layout.width * masked)) < 0.6
    if masked:
        legal[:, layout.firsts] = True
    rows = policy.network.outputs(inputs, image)[0]
    rows = restrict(rows + 0.2 * rng.standard_normal(rows.shape, np.float32), legal)
    offline = restrict(rng.standard_normal((count, layout.width * mixed), np.float32), legal)
    actions = draw(rows, offline, layout, rng)
    density = log_density(rows, offline, actions, layout.groups)[0]
    targets = (rng.normal(size=count), rng.normal(3, 2, count), rng.random(count, np.float32) + 0.5)
    return Batch(inputs, image, legal, offline, actions, density, *targets, fresh=count - 10)


CASES = pytest.mark.parametrize(
    ("actions", "masked", "mixture", "image"),
    [
        (spaces.Discrete(3), False, "none", None),
        (spaces.MultiDiscrete([2, 4]), True, "gate", None),
        (spaces.Discrete(4), True, "scalar", (16, 16, 3)),
        (spaces.Box(-1, 1, (2,)), False, "none", None),
        (spaces.Box(-1, 1, (2,)), False, "gate", None),
    ],
    ids=str,
)


@CASES
def test_the_update_on_a_device_is_the_one_on_the_cpu(actions, masked, mixture, image):
    problem, found = problem_of(actions, image), []
    settings = Settings(epochs=3, minibatch=16, entropy=0.05, mixture=mixture)
    policies = [Policy(problem, (16, 12, 8), 0, device) for device in ("cpu", AS_A_GPU)]
    assert isinstance(policies[0].network, DenseNetwork)
    before = scramble(policies[0].network, 0.1).arrays()
    scramble(policies[1].network, 0.1)
    batch = made_up_batch(policies[0], problem, mixture != "none", masked)
    for policy in policies:
        optimiser, rng = policy.network.optimiser(), np.random.default_rng(0)
        figures = update(policy, optimiser, Scaling(), batch, settings, 1e-3, rng)
        found.append(policy.arrays() | optimiser.arrays() | figures)
    assert found[0].keys() == found[1].keys()
    assert 0 < found[0]["clipped"] < 1 and np.abs(found[0]["w1"] - before["w1"]).max() > 5e-3
    for name, value in found[0].items():
        np.testing.assert_allclose(found[1][name], value, atol=5e-6, rtol=1e-4, err_msg=name)


class Traffic(TorchFunctionMode):
    """Counts copies to and from the device `meta`, and refuses any other meeting of devices."""

    sent = fetched = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        assert len({x.device for x in leaves if isinstance(x, torch.Tensor)}) <= 1, function
        if function is torch.Tensor.tolist and args[0].is_meta:
            self.fetched += 1
            return torch.zeros(args[0].shape).tolist()
        self.sent += function is torch.Tensor.to and not args[0].is_meta
        return function(*args, **kwargs or {})


@CASES
def test_no_gradient_step_sends_to_the_device_or_reads_from_it(actions, masked, mixture, image):
    """A tensor on `meta` has no values, so any other attempt to read one raises."""
    problem, counts = problem_of(actions, image), []
    batch = made_up_batch(Policy(problem, 8, 0), problem, mixture != "none", masked)
    policy = Policy(problem, 8, 0, "meta")
    for minibatch in (50, 20):
        settings = Settings(epochs=1, minibatch=minibatch, entropy=0.05, mixture=mixture)
        with Traffic() as traffic:
            optimiser, rng = policy.network.optimiser(), np.random.default_rng(0)
            update(policy, optimiser, Scaling(), batch, settings, 1e-3, rng)
        counts.append((traffic.sent, traffic.fetched))
    assert counts[0] == counts[1] and counts[0][1] == 1


@pytest.mark.parametrize(
    ("image", "module", "threads", "changes", "expected"),
    [
        (None, None, 1, {}, "cpu"),
        (None, None, 16, {"hidden": 256}, "cpu"),
        (None, None, 16, {"hidden": 256, "envs": 4096, "minibatch": 16384}, "cuda"),
        (None, None, 16, {"hidden": 256, "envs": 4, "minibatch": 16384}, "cpu"),
        ((32, 32, 3), None, 16, {}, "cpu"),
        ((72, 96, 4), None, 16, {}, "cuda"),
        (None, own_module, 16, {}, "cuda"),
    ],
)
def test_auto_takes_a_gpu_for_large_work(monkeypatch, image, module, threads, changes, expected):
    problem = problem_of(spaces.Discrete(2), image, module)
    settings, zeros = replace(Settings(rollout=32), **changes), torch.zeros
    monkeypatch.setattr(torch, "zeros", lambda size, device: zeros(size))
    for available, device in ((True, expected), (False, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda answer=available: answer)
        with placed(problem, Machine(threads=threads), settings) as machine:
            assert machine.device == device
