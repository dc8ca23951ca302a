"""The scout finds goals that nothing points to, and the policy that is saved has learned them."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import appo
import twtl
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.environment._spaces import Actions
from appo.networks._perceptron import Perceptron
from appo.play._passage import Passage
from appo.ppo._learner import PpoLearner
from appo.runs._progress import read_progress
from appo.scout._contest import Contest
from appo.scout._frontier import Frontier
from appo.scout._moves import Moves
from appo.scout._values import (
    GAMMA,
    MISHAP,
    NOVELTY_GAMMA,
    ONWARD,
    STRIDE,
    TRACE,
    add_later_errors,
    targets,
)

OUTSIDE = Path(__file__).parents[2] / "examples" / "outside"
CPU = appo.Machine(device="cpu", threads=1)
NO_MASK = np.empty((0, 0), bool)


@pytest.mark.parametrize("name", ["office-coffee", "rooms9-back"])
def test_an_outside_task_is_solved_with_no_settings(name, tmp_path):
    """The office has truth values only. In the rooms, the way back leads away from every margin."""
    run = appo.train(OUTSIDE / f"{name}.toml", out=tmp_path, until_solved=True, machine=CPU)
    assert run.summary["solved_steps"] < 250_000
    assert run.summary["success_rate"] > 0.7 and run.summary["vouched_success_rate"] >= 0.8
    progress = read_progress(tmp_path)
    assert (progress["stage_2"][-1], progress["goals_unseen"][-1]) == (
        progress["success_rate"][-1],
        0,
    )


def test_the_scout_finds_the_shortest_ways_and_the_policy_learns_them_from_it(corridor):
    problem = Problem.of(corridor("[x > 3.5]^[0,9] then [x < 0.5]^[0,9]"))
    # With no learning of its own, the policy can only get there by what it is taught.
    settings = appo.Settings(steps=12_000, learning_rate=1e-9).resolved(problem)
    learner = PpoLearner.start(Setup(problem, settings, CPU))
    rows = list(learner.run())
    assert rows[0]["scout_share"] > 0.25 and rows[-1]["success_rate"] > 0.8
    heads = learner.scout._foresight.heads
    moves, _ = heads.moves.best(heads.outputs(np.float32([[1], [2], [3]])), NO_MASK)
    assert (moves[:, :2, 0] == [1, 0]).all()


FIRST, SECOND, NEW = GAMMA * 0.2, GAMMA * 0.6, NOVELTY_GAMMA * 0.4 + 0.05


@pytest.mark.parametrize(
    ("crashed", "reached", "guarded", "worth"),
    [
        (False, [0, 0], [1, 1], [FIRST + STRIDE, SECOND, NEW]),
        (
            False,
            [1, 1],
            [1, 1],
            [(3 * FIRST + 1 + ONWARD * 0.6) / 4 + STRIDE, (7 * SECOND + 1) / 8, NEW],
        ),
        (False, [1, 0], [0, 0], [-MISHAP, -MISHAP, 0]),
        (True, [0, 1], [1, 1], [STRIDE - MISHAP, (1 - 7 * MISHAP) / 8, 0]),
    ],
)
def test_what_a_step_is_worth_to_each_head(crashed, reached, guarded, worth):
    goals = twtl.Progress(twtl.parse("[a]^[0,9] then [H^7 b]^[0,9]")).goals
    flags = (np.array([crashed]), np.array([reached], bool), np.array([guarded], bool))
    sample = (*flags, np.float32([[1, 0]]), np.float32([0.1]))
    found = targets(np.float32([[0.2, 0.6, 0.4]]), sample, goals.lengths, goals.following)
    assert found[0] == pytest.approx(worth, abs=1e-6)


def test_an_error_reaches_back_within_its_stretch_and_episode_and_not_past_a_goal():
    errors, linked = np.ones((8, 3), np.float32), np.arange(8) != 5
    settled = np.zeros((8, 2), bool)
    settled[1, 1] = True
    add_later_errors(errors, linked, settled, 4)
    sums = np.cumsum(TRACE ** np.arange(4))
    assert errors[:, 0] == pytest.approx(sums[[3, 2, 1, 0, 1, 0, 1, 0]])
    assert errors[:, 1] == pytest.approx(sums[[1, 0, 1, 0, 1, 0, 1, 0]])
    assert (errors[:, 2] == 1).all()


def test_the_memory_holds_the_demonstrations_and_links_only_steps_that_follow_each_other(corridor):
    task = corridor("[x > 3.5]^[0,9]", offline=lambda observation, stage, rng: stage * 0 + 1)
    problem = Problem.of(task)
    settings = appo.Settings(steps=4000, warm_start=False, mixture="none").resolved(problem)
    learner = PpoLearner.start(Setup(problem, settings, CPU))
    memory = learner.scout._memory
    assert len(memory) == learner.scoreboard.steps == 2000
    list(learner.run())
    steps = memory.at(np.arange(len(memory)))
    linked = np.flatnonzero(steps.linked)
    assert len(linked) > len(memory) / 2 and (steps.after[linked] == steps.before[linked + 1]).all()
    assert not steps.linked[steps.reached[:, 0]].any()
    moved = steps.before[:, 0] > 0
    assert (np.sign(steps.gain[moved]) == np.sign(steps.after - steps.before)[moved]).all()


def test_a_goal_is_lost_once_nothing_has_led_nearer_to_it_for_long():
    frontier, count = Frontier(3), 3000
    for least in (2.0, 1.5, 1.0):
        distance, reached = np.tile([least, 1, 0], (count, 1)), np.tile([0, 0, 1], (count, 1)) > 0
        passage = Passage(*[None] * 5, reached, np.ones_like(reached), distance, None)
        assert not frontier.lost.any()
        frontier.add(passage, np.zeros(count, int))
    assert frontier.lost.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4),
        spaces.MultiDiscrete([2, 3]),
        *(spaces.Box(-2, 2, (n,)) for n in (1, 2, 3)),
    ],
    ids=str,
)
def test_the_best_move_is_the_best_of_all(space):
    moves = Moves(Actions.of(space))
    outputs = np.random.default_rng(0).normal(size=(20, 2, 1 + moves.width)).astype(np.float32)
    every = np.array(list(product(*map(range, moves.groups))))
    worth = outputs[..., :1] + outputs[..., 1:] @ moves.terms(moves.actions(every)).T
    best, values = moves.best(outputs, NO_MASK)
    assert (best == every[worth.argmax(axis=2)]).all()
    assert values == pytest.approx(worth.max(axis=2), abs=1e-4)


def test_the_best_move_and_the_lesson_are_legal():
    moves, rng = Moves(Actions.of(spaces.Discrete(3))), np.random.default_rng(0)
    outputs, legal = np.float32([[[0, 1, 3, 2]]]), np.array([[True, False, True]])
    assert moves.best(outputs, legal)[0].item() == 2
    assert moves.lesson(outputs[:, 0, 1:], legal, np.zeros((1, 1)), rng).item() == 2


def test_of_two_good_actions_the_nearer_is_taught():
    moves, rng = Moves(Actions.of(spaces.Box(-1, 1, (1,)))), np.random.default_rng(0)
    # Both bounds are good, the upper one a little more so, and the middle is bad.
    weights, usual = np.float32([[0.05, 1]] * 2), np.float32([[-0.8], [0.8]])
    assert (moves.lesson(weights, NO_MASK, usual, rng) * usual > 0.5).all()


@pytest.mark.parametrize(
    ("own", "scout", "taught", "share"),
    [
        ([0, 0], [0, 0], [0, 0], 0.5),
        ([0.2, 0.9], [0.8, 0.1], [1, 0], None),
        ([0.95, 0], [0.8, 0.8], [1, 1], None),
        ([0.9, 0.9], [0.92, 0.92], [0, 0], 0),
    ],
    ids=["at first", "a stage each", "a dead end", "no clear lead"],
)
def test_a_stage_is_taught_where_the_scout_does_better(own, scout, taught, share):
    contest = Contest(2)
    contest.counts[0, :, :2], contest.counts[1] = 25 * np.array([own, scout]), 24
    assert contest.taught[:2].tolist() == taught
    assert contest.share == share if share is not None else 0 < contest.share < 0.5


@pytest.mark.parametrize(("own", "taught"), [(0.1, [True, False]), (0.5, [False, False])])
def test_pay_decides_between_two_who_both_seldom_meet_a_stage(own, taught):
    contest = Contest(2)
    contest.counts[0, :, :2], contest.counts[1] = 25 * own, 24
    contest.earnings[0, :, :2], contest.earnings[1] = [[1, 2], [2, 1]], 1000
    assert contest.taught[:2].tolist() == taught


def test_the_perceptrons_gradient_is_the_numerical_one():
    rng = np.random.default_rng(0)
    network = Perceptron.drawn((3, 5, 4, 2), rng)
    network.values[:] = rng.normal(size=len(network.values))
    inputs, slope = (rng.normal(size=shape).astype(np.float32) for shape in ((6, 3), (4, 2)))
    network.trace(inputs)[1](slope, gradient := np.zeros_like(network.values))

    def loss(step):
        return (Perceptron(network.sizes, network.values + step)(inputs)[:4] * slope).sum()

    steps = 1e-3 * np.eye(len(gradient), dtype=np.float32)
    assert gradient == pytest.approx([(loss(h) - loss(-h)) / 2e-3 for h in steps], abs=0.02)


@pytest.mark.parametrize(
    ("keys", "why"), [({"env_reward": 1.0}, "env_reward"), ({"formula": "H^5 x < 9"}, "no goal")]
)
def test_a_task_that_no_scout_can_serve_has_none(corridor, keys, why):
    problem = Problem.of(corridor(**keys))
    assert appo.Settings().resolved(problem).scout is False
    with pytest.raises(appo.AppoError, match=why):
        appo.Settings(scout=True).resolved(problem)
