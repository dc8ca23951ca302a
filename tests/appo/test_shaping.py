"""Shaping, by value iteration on the rewards that the referee really pays."""

from itertools import product

import numpy as np
import pytest

from appo.environment._problem import Problem
from appo.reward._guidance import HELD, MISHAP, NEARER, NEAREST, RETREAT, guidance_weight
from appo.reward._shaping import (
    POTENTIAL_WEIGHT,
    Rates,
    Shaping,
    potential_reward,
    printed_reward,
)

GAMMA = 0.9


def optimal_q(chances, rewards):
    """Q of an MDP whose chances and rewards are (state, action, next state)."""
    q = np.zeros(chances.shape[:2])
    for _ in range(400):
        q = (chances * (rewards + GAMMA * q.max(axis=1))).sum(axis=2)
    return q


def test_a_potential_keeps_the_best_policy_and_eq_14_as_printed_does_not():
    changed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        chances, rewards = rng.dirichlet(np.ones(6) / 4, (6, 3)), rng.random((6, 3, 6))
        potential = rng.uniform(-3, 3, 6)
        before = potential[:, None, None]
        plain = optimal_q(chances, rewards)
        shaped = optimal_q(chances, rewards + potential_reward(before, potential, GAMMA))
        assert shaped == pytest.approx(plain - potential[:, None])
        printed = optimal_q(chances, rewards + printed_reward(before, potential, GAMMA))
        changed += (printed.argmax(axis=1) != plain.argmax(axis=1)).any()
    assert changed >= 5


def paid(arena, task, plans, potential="mean", guidance=True):
    """The discounted true reward and shaping of each plan, played as one environment each."""
    scales = np.full(len(Problem.of(task).formula.predicates), 2.0)
    envs = arena(task, len(plans), Shaping(scales, potential))
    totals, live = np.zeros((2, len(plans))), np.ones(len(plans), bool)
    for t, actions in enumerate(np.array(plans, np.float32).T):
        ruling = envs.step(actions[:, None], Rates(GAMMA, guidance))
        totals += GAMMA**t * live * np.array([ruling.reward, ruling.shaping])
        live &= ~(ruling.terminated | ruling.truncated)
    assert not live.any()
    return totals


EVERY_PLAN = list(product((0, 1), repeat=8))
THERE_AND_BACK = "[H^1 x > 1.5]^[0,3] * [x < 0.5]^[0,3]"


def test_the_mean_potential_changes_the_value_of_no_plan(corridor, arena):
    true, shaping = paid(arena, corridor(THERE_AND_BACK), EVERY_PLAN, guidance=False)
    assert 0 < np.count_nonzero(true) < len(true)
    assert shaping == pytest.approx(0, abs=1e-9)


def test_the_printed_form_makes_a_failing_plan_the_best(corridor, arena):
    task = corridor("[H^1 x > 2.5]^[0,7]")
    true, shaping = paid(arena, task, EVERY_PLAN, potential="printed", guidance=False)
    assert true.max() > 0 == true[np.argmax(true + shaping)]


def test_the_potential_is_the_mean_robustness_of_the_word_held_at_its_last_sample(tape, arena):
    task, values = tape("[H^1 x > 0]^[0,5]", [-2, -1, 1, -3]), [-2, -1, 1, -3]
    formula = Problem.of(task).formula
    envs, potentials = arena(task, 1, Shaping(np.array([4.0]), "mean")), []
    for _ in values:
        potentials.append(envs.step(np.zeros((1, 1), np.float32), Rates(1, 0)).shaping[0])
    words = [np.pad(values[: t + 1], (0, 5 - t), "edge") for t in range(4)]
    expected = formula.mean_robustness({"x": np.array(words, float)}, scales=4.0)
    assert np.cumsum(potentials) == pytest.approx(POTENTIAL_WEIGHT * expected, abs=1e-6)


def test_guidance_puts_every_success_above_every_failure(corridor, arena):
    true, shaping = paid(arena, corridor(THERE_AND_BACK), EVERY_PLAN)
    total = true + shaping
    assert total[true > 0].min() > total[true == 0].max()
    assert len(np.unique(total[true == 0].round(6))) > 10


def test_guidance_pays_nothing_for_stalling(corridor, arena):
    """Pay starts from the first sample, which follows the first action."""
    plans = [[0] * wait + [1] * (8 - wait) for wait in range(1, 5)]
    total = paid(arena, corridor("[H^1 x > 2.5]^[0,7]"), plans).sum(axis=0)
    assert (np.diff(total) < 0).all()


def test_guidance_makes_a_crash_worse_than_any_way_of_going_on(tape, arena):
    def total(values, terminates):
        task = tape("[H^1 x > 0]^[0,5]", values, terminates)
        return paid(arena, task, [[0] * len(values)]).sum()

    assert total([-1, -0.1], True) < total([-1, -0.1, -50, -50, -50], False)


def guidance(arena, task, count):
    """What guidance pays for each of the first samples, with margins on a scale of 1."""
    envs = arena(task, 1, Shaping(np.ones(len(Problem.of(task).formula.predicates))))
    return [envs.step(np.zeros((1, 1), np.float32)).shaping.item() for _ in range(count)]


def test_guidance_pays_the_fall_in_distance_and_the_hold(tape, arena):
    """The gaps 4, 1 and 0 are the distances 2, 1 and 0."""
    found = guidance(arena, tape("[H^1 x > 0]^[0,9]", [-4, -1, -4, 1, 1, 1]), 5)
    back = 2 * NEARER + NEAREST
    assert found == pytest.approx([0, NEARER + NEAREST, -NEARER, back + HELD / 2, HELD / 2])


@pytest.mark.parametrize(
    "formula", ["[x > 5]^[0,9] while x < 9", "[x > 5]^[0,9] & H^9 x < 9", "always x < 9"]
)
def test_a_side_condition_earns_nothing_by_lasting_and_costs_when_it_breaks(tape, arena, formula):
    found = guidance(arena, tape(formula, [4, 4, 4, 4, 9, 4]), 5)
    approach = 0 if "always" in formula else NEARER + NEAREST
    assert found == pytest.approx([0, 0, 0, 0, approach - RETREAT - MISHAP])


def test_a_missed_deadline_costs_nothing(tape, arena):
    assert guidance(arena, tape("[H^1 x > 0]^[0,3]", [-1] * 9), 4) == [0] * 4


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("[x > 0]^[0,3] then [x < -5]^[0,3]", {"mode": "repeat"}),
        ("always ([x > 0]^[0,30] & [x < -5]^[0,30])", {}),
        ("[H^1 x > 0 then x < -5]^[0,30]", {}),
    ],
)
def test_camping_at_a_goal_earns_nothing(tape, arena, formula, keys):
    assert sum(guidance(arena, tape(formula, [1] * 25, **keys), 20)[3:]) == pytest.approx(0)


def test_a_patrol_is_paid_for_each_leg(tape, arena):
    task = tape("always ([x > 2]^[0,9] & [x < -2]^[0,9])", [1, 1, 1, 3, -1, -1, -3, 1, 1, 3, 3])
    found = guidance(arena, task, 10)
    assert min(found) == 0 and min(found[t] for t in (3, 6, 9)) > HELD / 2


def test_a_rule_that_is_never_triggered_pays_nothing(tape, arena):
    task = tape("always (x > 9 -> [x < 0]^[0,5])", [3, -1, 3, -1, 2, 1, 3, -1])
    assert guidance(arena, task, 7) == [0] * 7


def test_training_ends_on_the_true_objective():
    assert [guidance_weight(done) for done in (0, 0.8, 1)] == [1, 0, 0]
