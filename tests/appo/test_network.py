"""The dense layers and Adam, against torch."""

import copy

import numpy as np
import pytest
import torch

from appo.networks._dense import DenseNetwork
from appo.networks._kernels import add_and_tanh


def scrambled(inputs, image_shape, hidden):
    network = DenseNetwork(inputs, image_shape, hidden, 5, seed=0)
    rng = np.random.default_rng(1)
    for array in network.weights.values():
        array += 0.2 * rng.standard_normal(array.shape)
    return network


@pytest.mark.parametrize(
    ("count", "inputs", "image_shape", "hidden"),
    [(1, 1, (0, 0, 0), 1), (37, 7, (0, 0, 0), 64), (256, 3, (0, 0, 0), 19), (5, 2, (1, 16, 16), 8)],
)
def test_training_steps_are_those_of_autograd_and_torchs_adam(count, inputs, image_shape, hidden):
    ours = scrambled(inputs, image_shape, hidden)
    theirs, rng = ours.graph(), np.random.default_rng(0)
    optimiser, adam = ours.optimiser(), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for size in (3, 1e-3, 1, 0.1):
        features = 3 * rng.standard_normal((count, inputs), np.float32)
        image = rng.integers(256, size=(count, *image_shape), dtype=np.uint8)
        slope = size * rng.standard_normal((2, count, 5), np.float32) / count
        expected = theirs(torch.tensor(features), torch.tensor(image))
        rows, backward = ours.trace(features, image)
        assert rows == pytest.approx(expected.detach().numpy(), abs=2e-4)
        assert ours.outputs(features, image).tolist() == rows.tolist()

        backward(slope)
        expected.backward(torch.tensor(slope))
        for own, other in zip(ours.gradients.values(), theirs.parameters(), strict=True):
            np.testing.assert_allclose(own, other.grad, atol=1e-4 * size, rtol=1e-3)
        optimiser.step(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
        adam.zero_grad()
        for own, other in zip(ours.weights.values(), theirs.parameters(), strict=True):
            np.testing.assert_allclose(own, other.detach(), atol=3e-4, rtol=0)
            # Rounding errors would otherwise grow from step to step.
            other.data = torch.tensor(own)


def test_the_tanh_is_exact_to_single_precision_and_keeps_nan():
    x = np.append(np.linspace(-30, 30, 100_000), [np.inf, np.nan]).astype(np.float32)
    found = add_and_tanh(x.reshape(2, -1, 1).copy(), np.zeros((2, 1, 1), np.float32)).ravel()
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), atol=5e-7, rtol=0)


def test_a_copy_of_a_network_that_has_run_follows_its_own_weights():
    network, no_image = scrambled(2, (0, 0, 0), 4), np.empty((1, 0, 0, 0), np.uint8)
    features = np.ones((1, 2), np.float32)
    before = network.outputs(features, no_image)
    other = copy.deepcopy(network)
    other.weights["b3"] += 1
    assert other.outputs(features, no_image) == pytest.approx(before + 1)
    assert network.outputs(features, no_image) == pytest.approx(before)
