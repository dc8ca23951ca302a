"""The kernels of the mixture, against torch's distributions and autograd."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from torch.distributions import Categorical, Normal

from appo.environment._spaces import Actions
from appo.networks._adam import MOST_NORM
from appo.networks._modules import adam_for
from appo.policy._mixture import GATE_GAIN, alpha_of, clipped_loss, log_density
from appo.policy._policy import draw

SPACES = [spaces.Discrete(3), spaces.MultiDiscrete([2, 4]), spaces.Box(-1, 1, (2,))]


def components(rows, layout):
    if layout.choices:
        return [Categorical(logits=part) for part in rows.split(layout.choices, dim=1)]
    return [Normal(rows[:, i], rows[:, layout.size + i].exp()) for i in range(layout.size)]


def reference(rows, offline, actions, layout):
    def density(of):
        parts = components(of, layout)
        return sum(part.log_prob(actions[:, i]) for i, part in enumerate(parts)).exp()

    if not offline.shape[1]:
        return density(rows[:, :-1]).log()
    alpha = torch.sigmoid(GATE_GAIN * rows[:, -1])
    return ((1 - alpha) * density(offline) + alpha * density(rows[:, :-1])).log()


def case(space, mixed, count=40):
    rng, layout = np.random.default_rng(0), Actions.of(space)
    rows = rng.uniform(-0.9, 0.9, (count, layout.width + 1)).astype(np.float32)
    offline = rng.uniform(-0.9, 0.9, (count, layout.width * mixed)).astype(np.float32)
    return layout, rows, offline, draw(rows, offline, layout, rng), rng


def tensors(*arrays):
    return (torch.tensor(array, dtype=torch.float64) for array in arrays)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_density_and_its_gradient_are_exact(space, mixed):
    layout, rows, offline, actions, _ = case(space, mixed)
    found, slopes = log_density(rows, offline, actions, layout.groups)
    leaf, *rest = tensors(rows, offline, actions)
    expected = reference(leaf.requires_grad_(), *rest, layout)
    expected.sum().backward()
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-5)
    assert slopes == pytest.approx(leaf.grad.numpy(), abs=1e-5)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_gradient_of_the_clipped_loss_is_exact(space, mixed):
    layout, rows, offline, actions, rng = case(space, mixed)
    old = log_density(rows, offline, actions, layout.groups)[0]
    shift, advantages, targets = rng.normal(size=(3, 40)).astype(np.float32)
    old += 0.3 * shift
    picks = rng.permutation(40)[:25]
    outputs = np.stack([rows[picks], rows[picks][::-1]])
    figures = np.zeros(4)
    steps = (offline, actions, old, advantages, targets)
    found = clipped_loss(outputs, picks, steps, layout.groups, 0.2, 0.1, figures)

    leaf, offline, actions, old, advantages, targets = tensors(outputs, *(a[picks] for a in steps))
    ratio = (reference(leaf.requires_grad_()[0], offline, actions, layout) - old).exp()
    objective = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    entropy = sum(part.entropy() for part in components(leaf[0, :, :-1], layout))
    value_loss = 0.5 * (leaf[1, :, 0] - targets) ** 2
    (value_loss - objective - 0.1 * entropy).mean().backward()
    assert found == pytest.approx(leaf.grad.numpy(), abs=1e-5)
    assert figures[:2] == pytest.approx([value_loss.sum().item(), entropy.sum().item()], rel=1e-5)
    assert 0 < figures[3] == (objective != ratio * advantages).sum()


def test_discrete_actions_are_drawn_with_the_mixtures_chances():
    layout, rows, offline, _, rng = case(spaces.MultiDiscrete([2, 4]), True, count=1)
    drawn = draw(rows.repeat(40_000, 0), offline.repeat(40_000, 0), layout, rng)
    actions, counts = np.unique(drawn, axis=0, return_counts=True)
    chances = reference(*tensors(rows.repeat(8, 0), offline.repeat(8, 0), actions), layout).exp()
    assert stats.chisquare(counts, 40_000 * chances.numpy()).pvalue > 0.01


def test_continuous_actions_are_drawn_from_the_mixture():
    rows, offline = np.float32([[1, -1, 0.2]]), np.float32([[-1, -2]])
    layout, rng = Actions.of(spaces.Box(-1, 1)), np.random.default_rng(0)
    drawn = draw(rows.repeat(20_000, 0), offline.repeat(20_000, 0), layout, rng)
    alpha = alpha_of(rows)[0]

    def cdf(x):
        online, frozen = stats.norm(1, np.exp(-1)), stats.norm(-1, np.exp(-2))
        return alpha * online.cdf(x) + (1 - alpha) * frozen.cdf(x)

    assert stats.kstest(drawn[:, 0], cdf).pvalue > 0.01


def test_an_action_that_the_offline_policy_rules_out_keeps_a_finite_density():
    rows, offline = np.float32([[0, 0, 0]]), np.float32([[0, -1e4]])
    found, slopes = log_density(rows, offline, np.float32([[1]]), np.array([2]))
    assert found == pytest.approx(np.log(0.25))
    assert slopes[0] == pytest.approx([-0.5, 0.5, GATE_GAIN / 2])


def test_the_flat_optimiser_takes_the_steps_of_torchs_adam():
    ours, theirs = (torch.nn.Linear(3, 2) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    flat, plain = adam_for(ours), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for scale in (10, 0.01, 1, 0.1):
        for module in (ours, theirs):
            (scale * module(torch.ones(3)).square().sum()).backward()
        flat.step(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), MOST_NORM)
        plain.step()
        plain.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
