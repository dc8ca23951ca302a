"""The methods learn, and each part does its job."""

import numpy as np
import pytest

import appo
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.play._arena import play
from appo.play._figures import Scoreboard, outcomes
from appo.policy._mixture import alpha_of
from appo.policy._policy import Policy
from appo.ppo._best import BestPolicy
from appo.ppo._learner import PpoLearner
from appo.ppo._scaling import Scaling
from appo.reward._referee import Episode

CPU = appo.Machine(device="cpu", threads=1)
SMALL = {"steps": 30_000, "evaluation_episodes": 100}


def shaky(observation, stage, rng):
    """Knows the way there and back, but goes the wrong way three steps in ten."""
    count = len(observation)
    return np.where(rng.random(count) < 0.6, rng.integers(2, size=count), stage == 0)


def start(task, **settings):
    problem = Problem.of(task)
    return PpoLearner.start(
        Setup(problem, appo.Settings(**SMALL | settings).resolved(problem), CPU)
    )


def rates(learner):
    return [row["success_rate"] for row in learner.run()]


@pytest.mark.parametrize("method", ["appo", "ppo", "shaping", "mixing", "bc-init"])
def test_every_method_learns_the_corridor(corridor, method):
    learner = start(corridor(offline=shaky), method=method)
    assert rates(learner)[-1] >= 0.9
    assert 30_000 - 32 < learner.scoreboard.steps <= 30_000


def test_the_four_key_pendulum_is_solved_with_no_prior_knowledge(request):
    task = appo.load_task(request.config.rootpath / "examples/pendulum.toml")
    learner = start(task, steps=500_000, until_solved=True)
    rates(learner)
    assert learner.scoreboard.solved and learner.scoreboard.steps < 150_000


@pytest.mark.parametrize("method", ["appo", "bc-init"])
def test_a_good_clone_does_not_collapse_when_it_is_fine_tuned(method):
    def expert(observation):
        return 2 * (observation[:, 1] >= 0)

    task = appo.Task("MountainCar-v0", "[x > 0.49]^[0,199]", ("x", "v"), offline=expert)
    learner = start(task, method=method, steps=50_000)
    assert learner.prior.report["clone_success_rate"] >= 0.9
    assert np.nanmin(rates(learner)) >= 0.9


def test_the_offline_half_stays_frozen_while_alpha_is_learned(corridor):
    learner = start(corridor(offline=shaky))
    before = learner.policy.offline.arrays()
    assert [row["alpha"] for row in learner.run()][-1] > 0.8
    for name, array in learner.policy.offline.arrays().items():
        assert (array == before[name]).all()


class GoodAtFirst:
    """An offline policy that only ever goes right."""

    def distribution(self, state):
        return np.tile([-np.inf, 0], (len(state.features), 1))


@pytest.mark.parametrize("mixture", ["gate", "scalar"])
def test_a_gate_keeps_the_offline_policy_for_the_stage_that_it_is_good_at(corridor, arena, mixture):
    task = corridor("[H^1 x > 3.5]^[0,4] * [x < 0.5]^[0,5]", offline=GoodAtFirst())
    learner = start(task, method="ppo", mixture=mixture, steps=12_000)
    rates(learner)
    envs, alphas = arena(task), []
    for action in [1] * 5 + [0] * 3:
        alphas.append(alpha_of(learner.policy.read(envs.state).rows)[0])
        envs.step(np.float32([[action]]))
    if mixture == "gate":
        assert max(alphas[:4]) < 0.5 < min(alphas[5:])
    else:
        assert np.ptp(alphas) == 0 and alphas[0] != 0.5


@pytest.mark.parametrize(
    ("offline", "dropped"),
    [
        (shaky, False),
        (lambda observation, rng: rng.integers(2, size=len(observation)), True),
        (lambda observation: np.zeros(len(observation)), True),
    ],
    ids=["helpful", "useless", "harmful"],
)
def test_an_offline_policy_is_used_only_if_it_beats_chance(corridor, offline, dropped):
    learner = start(corridor(offline=offline))
    assert learner.prior.report["offline_dropped"] == dropped
    assert (learner.policy.offline is None) == dropped
    assert learner.scoreboard.steps == 2048 + (2048 if dropped else 6144)


def test_a_run_that_dropped_its_offline_policy_loads_and_resumes(corridor, tmp_path):
    task = corridor(offline=lambda observation: np.zeros(len(observation)))
    appo.train(task, out=tmp_path, steps=8000, quiet=True)
    assert appo.train(task, out=tmp_path, steps=9000, resume=True).summary["offline_dropped"]
    assert appo.load(tmp_path).policy.offline is None


def test_the_clones_held_out_error_is_the_scripts_own_noise(corridor):
    assert start(corridor(offline=shaky)).prior.report["clone_error"] == pytest.approx(
        0.3, abs=0.05
    )


def test_the_warm_critic_knows_the_offline_policys_return(corridor, arena):
    task = corridor(offline=lambda observation, stage: stage == 0)
    learner = start(task, method="mixing", gamma=0.9)
    value = learner.scaling.values(learner.policy.read(arena(task).state).critic)[0]
    # The script waits at the far end only until it has met the stage, and is home on step 9.
    assert value == pytest.approx(0.9**8, abs=0.02)


def test_rescaling_changes_neither_the_policy_nor_the_values(corridor, arena):
    envs, rng = arena(corridor(), count=3), np.random.default_rng(0)
    policy = Policy(envs.referee.problem, 8, seed=0)
    policy.load(policy.arrays() | {"w3": rng.normal(size=(2, 8, 3)).astype(np.float32)})
    state = envs.step(np.float32([[0], [1], [1]])).state
    before, scaling = policy.read(state), Scaling()
    policy.rescale_inputs(rng.normal(2, 3, (50, state.features.shape[1])))
    assert scaling.targets(rng.normal(40, 9, 50), policy.network).std() == pytest.approx(
        1, abs=0.01
    )
    after = policy.read(state)
    assert not np.allclose(after.inputs, before.inputs)
    assert after.rows == pytest.approx(before.rows, abs=1e-4)
    assert scaling.values(after.critic) == pytest.approx(before.critic, abs=1e-4)


def test_the_lstm_beats_hold_last_and_never_touches_the_true_reward(corridor, arena):
    task = corridor(offline=lambda observation, stage: stage == 0)
    learner = start(task, predictor="lstm")
    report = learner.prior.report
    assert report["predictor_error"] < report["hold_last_error"] / 3
    shaped, plain = arena(task, 8, learner.shaping), arena(task, 8)
    for actions in (np.random.default_rng(0).random((60, 8, 1)) < 0.6).astype(np.float32):
        one, other = shaped.step(actions), plain.step(actions)
        assert (one.reward == other.reward).all() and one.episodes == other.episodes
        assert (one.state.features == other.state.features).all()


def test_an_earlier_run_on_another_formula_is_an_offline_policy(corridor, tmp_path):
    appo.train(corridor("[H^1 x > 3.5]^[0,6]"), out=tmp_path, steps=20_000, quiet=True)
    learner = start(corridor("[x > 3.5]^[0,4]", offline=str(tmp_path)))
    assert learner.prior.report["offline_success_rate"] > 0.9


def test_a_script_for_one_observation_gets_a_clear_error(corridor):
    with pytest.raises(appo.AppoError, match="must take a batch"):
        start(corridor(offline=lambda observation: int(observation[0, 0] < 4)))


def test_a_run_that_relapses_ends_with_its_best_policy(corridor):
    learner = start(corridor(offline=shaky))
    for row in learner.run():
        if row["steps"] > 28_000:
            spoil(learner)
    assert row["success_rate"] < 0.5
    rng = np.random.default_rng(0)
    episodes = play(learner.setup.problem, learner.policy.actor(rng), 100, rng, CPU)
    assert outcomes(episodes)["success_rate"] > 0.9


def spoil(learner):
    """From now on the policy only ever goes left."""
    weights, biases = learner.policy.network.last_layer(0)
    weights[:], biases[:] = 0, [9.0, -9.0, 9.0]


def test_training_goes_back_to_the_policy_that_was_vouched_for(corridor):
    learner, after = start(corridor(offline=shaky)), []
    for row in learner.run():
        if row["steps"] > 15_000:
            if not after:
                spoil(learner)
            after.append(row["success_rate"])
    assert min(after) < 0.1 and after[-1] > 0.9


def test_a_kept_clone_gives_way_to_a_better_policy_that_has_had_no_trial():
    best, score = BestPolicy(scaling := Scaling()), Scoreboard((), 0)
    best.judge({"success_rate": 0.55, "stages_met": 0.55})
    scaling.advantages(np.array([-3.0, 3.0]))
    won = [Episode(0, success, success, 0, 10, success) for success in [1] * 70 + [0] * 30]
    score.add(1000, won)
    best.follow(score, 32, won, 1000)
    assert (best.kept["success_rate"], best.kept["surprise"], best.vouched) == (0.7, 9, 0)


@pytest.mark.parametrize(
    ("deadline", "settings", "window", "epochs"),
    [
        (9, {}, 4, 16),
        (640, {}, 20, 16),
        (640, {"envs": 1}, 32, 16),
        (640, {"envs": 4096}, 1, 8),
        (640, {"window": 1}, 1, 8),
        (640, {"method": "ppo"}, 1, 8),
        (640, {"method": "ppo", "window": 3}, 3, 16),
    ],
)
def test_the_window_follows_the_horizon_and_the_rollout(tape, deadline, settings, window, epochs):
    problem = Problem.of(tape(f"[x > 0]^[0,{deadline}]", [0], episode_steps=1000))
    found = appo.Settings(**settings).resolved(problem)
    assert (found.window, found.epochs) == (window, epochs)


def test_a_task_with_the_environments_reward_is_sharpened_only_on_request(corridor):
    plain, rewarded = (Problem.of(corridor(env_reward=weight)) for weight in (0, 1))
    assert appo.Settings().resolved(plain).sharpen
    assert not appo.Settings().resolved(rewarded).sharpen
    assert appo.Settings(sharpen=True).resolved(rewarded).sharpen


def test_sharpening_leaves_less_noise_in_a_policy_that_learns_too_slowly_to_shed_it(corridor):
    def last_row(sharpen):
        slow = {"learning_rate": 1e-7, "scout": False, "mixture": "none", "temperature": 2}
        return list(start(corridor(offline=shaky), sharpen=sharpen, **slow).run())[-1]

    sharp, plain = last_row(True), last_row(False)
    assert sharp["entropy"] < 0.8 * plain["entropy"]
    assert sharp["success_rate"] > plain["success_rate"] + 0.1


def test_until_solved_does_not_stop_on_a_rate_that_the_policy_no_longer_has(corridor):
    learner, spoilt = start(corridor(offline=shaky), until_solved=True), False
    for _ in learner.run():
        if learner.scoreboard.solved and not spoilt:
            spoil(learner)
            spoilt = True
    rng = np.random.default_rng(0)
    episodes = play(learner.setup.problem, learner.policy.actor(rng), 100, rng, CPU)
    assert spoilt and outcomes(episodes)["success_rate"] > 0.7


def test_a_run_with_no_success_ends_with_the_policy_that_got_furthest(corridor):
    learner = start(corridor("[x > 3.5]^[0,4] * [x > 9]^[0,2]"), method="shaping", steps=15_000)
    for row in learner.run():
        if row["steps"] > 12_000:
            spoil(learner)
    rng = np.random.default_rng(0)
    episodes = play(learner.setup.problem, learner.policy.actor(rng), 100, rng, CPU)
    assert row["stages_met"] == 0 and outcomes(episodes)["stages_met"] > 0.8


def test_bc_init_has_its_own_settings_and_the_callers_override_them(corridor):
    problem = Problem.of(corridor(offline=shaky))
    tuned = appo.Settings(method="bc-init", epochs=3).resolved(problem)
    assert (tuned.rollout, tuned.epochs, tuned.learning_rate) == (64, 3, 3e-4)
    assert appo.Settings().resolved(problem).rollout == 32


@pytest.mark.parametrize(("episodes", "kept"), [(200, True), (8, False)])
def test_a_run_that_learns_nothing_ends_with_a_good_clone(corridor, tmp_path, episodes, kept):
    """Unless the clone's test was too short to vouch for it."""
    task = corridor(offline=lambda observation, stage, rng: 1 - np.minimum(stage, 1))
    spoiled = {"temperature": 1000, "learning_rate": 1e-9, "mixture": "none", "scout": False}
    run = appo.train(task, out=tmp_path, steps=16_000, evaluation_episodes=episodes, **spoiled)
    assert run.summary["clone_success_rate"] == 1
    assert (run.summary["success_rate"] > 0.95) == kept
