"""Training, scoring and storing, on games whose future is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

import soccer_predictor as soccer
from soccer_predictor import Game, Model, SoccerError
from soccer_predictor.predictor import _model
from soccer_predictor.predictor._samples import goal_labels, mirrored, split
from soccer_predictor.predictor._scores import average_precision, calibration_error
from soccer_predictor.predictor._training import _platt


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def model(rallies):
    return soccer.fit(rallies, epochs=15, quiet=True)


def test_the_cnn_learns_both_heads_and_is_scored_on_unseen_games(model, rallies):
    scores = soccer.score(model, rallies)
    precision, base = scores.early
    assert (scores.games, scores.passes) == (3, 3)
    assert precision > 3 * base > 0
    assert scores.action_accuracy > 0.9 > scores.commonest_action
    with pytest.raises(SoccerError, match="seen all"):
        soccer.score(model, split(rallies).training)


def test_games_with_no_actions_and_gaps_in_the_ball_train_too(rallies):
    def real(game):
        ball = game.frames.ball.copy()
        ball[:3] = np.nan
        return Game(replace(game.frames, ball=ball), np.full(len(game), -1), game.source)

    games = list(map(real, rallies))
    scores = soccer.score(soccer.fit(games, "coordinates", epochs=60, quiet=True), games)
    assert scores.early[0] > 2 * scores.early[1]
    assert np.isnan(scores.action_accuracy)


def test_goal_labels_by_hand(frames):
    labels = goal_labels([Game(frames("a" * 22 + "Gx"), np.zeros(24, int), "")])
    assert labels.sum(axis=1).tolist() == [0, 0, *range(1, 21), 0, 0]
    assert labels[20].tolist() == [False] + [True] * 19


def test_goals_are_foreseen_where_that_is_asked_for(model, rallies, frames, tmp_path):
    """The ball creeps up to the goal."""
    games = []
    for number, wait in enumerate(range(50, 70)):
        x = np.arange(-wait, 5) + 50
        game = frames("a..b".ljust(wait + 4, "b") + "G", np.column_stack([x, 0 * x]))
        games.append(Game(game, np.zeros(len(x), int), f"attack {number}"))
    soccer.fit(games, "coordinates", goals=True, epochs=60, quiet=True).save(tmp_path / "model")
    scores = soccer.score(loaded := soccer.load_model(tmp_path / "model"), games)
    assert scores.goal_precision > 0.9 > 2 * scores.goal_base_rate
    chances = loaded.predict(games[0].frames).goal
    assert chances[-12, 1] < 0.5 < chances[-12, -1] and chances[0].max() < 0.1
    assert np.isnan(soccer.score(model, games).goal_precision)
    with pytest.raises(SoccerError, match="hold no goal"):
        soccer.fit(rallies, goals=True)


def test_views_of_the_same_play_stay_on_one_side_of_the_split(rallies):
    parts = [{game.source for game in part} for part in split(rallies + rallies)]
    assert [len(part) for part in parts] == [14, 3, 3]
    assert len(set.union(*parts)) == 20
    with pytest.raises(SoccerError, match="at least 3"):
        split(rallies[:2] * 2)


@pytest.mark.parametrize("scenario", ["attack", "academy", "11v11"])
def test_a_mirrored_game_has_mirrored_images_and_the_experts_mirrored_actions(frames, scenario):
    def expert(game):
        return soccer.expert(game, scenario, np.random.default_rng(0))

    rng = np.random.default_rng(0)
    players = rng.uniform(-30, 30, (50, 2, 11, 2)).astype(np.float32)
    active = players[:, 0, 0]
    game = frames("." * 50, active + rng.normal(0, 5, (50, 2)))
    game = replace(game, players=players, active=active, heading=rng.integers(9, size=50))
    other = mirrored(Game(game, expert(game), ""))
    np.testing.assert_array_equal(soccer.draw(other.frames), soccer.draw(game)[:, :, ::-1])
    np.testing.assert_array_equal(other.actions, expert(other.frames))


def test_average_precision_and_calibration_by_hand():
    truths = np.array([True, False, True, False])
    assert average_precision(np.array([0.9, 0.8, 0.7, 0.1]), truths) == pytest.approx(5 / 6)
    assert average_precision(np.array([0.9, 0.9, 0.7, 0.1]), truths) == pytest.approx(7 / 12)
    assert average_precision(np.full(4, 0.3), truths) == 0.5
    assert calibration_error(np.array([1.0, 1.0, 0.5, 0.5]), truths) == 0.25


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=20_000)
    line = _platt(expit(2 * logits + 1), rng.random(20_000) < expit(logits), logits > -1)
    assert line == pytest.approx([0.5, -0.5], abs=0.04)


def test_a_model_and_a_game_survive_their_files(model, rallies, tmp_path):
    model.save(tmp_path / "model")
    soccer.write_game(tmp_path / "game", rallies[0])
    loaded, (game,) = soccer.load_model(tmp_path / "model"), soccer.read_games(tmp_path / "game")
    np.testing.assert_equal(loaded.predict(game.frames), model.predict(rallies[0].frames))
    assert (loaded.seen, game.source) == (model.seen, "rally 0")
    with pytest.raises(SoccerError, match="is not a pass predictor"):
        soccer.load_model(tmp_path / "game")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]]
)
def test_a_damaged_recording_is_named_and_nothing_is_lost(rallies, tmp_path, damage):
    good, bad = (tmp_path / f"game-0000{number}.safetensors" for number in range(2))
    for path in (good, bad):
        soccer.write_game(path, rallies[0])
    bad.write_bytes(damage(bad.read_bytes()))
    before = good.read_bytes(), bad.read_bytes()
    with pytest.raises(SoccerError, match=r"game-00001\.safetensors is damaged"):
        soccer.record("academy", tmp_path, 1000)
    assert (good.read_bytes(), bad.read_bytes()) == before


def test_a_model_for_another_image_size_is_refused_and_kept(tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    with monkeypatch.context() as other:
        other.setattr(_model, "SHAPE", (3, 36, 48))
        Model.untrained("trail").save(path)
    before = path.read_bytes()
    with pytest.raises(SoccerError, match=r"shape \(3, 36, 48\).*\(3, 72, 96\)"):
        _ = soccer.CnnPrior("academy", 100, folder=tmp_path).model
    assert path.read_bytes() == before
    with pytest.raises(SoccerError, match="reads images of shape"):
        Model.untrained("trail")(np.zeros((1, 3, 36, 48), np.uint8))


def test_the_chances_are_those_of_the_labels_whether_or_not_a_pass_is_under_way(model, rallies):
    frames = rallies[0].frames
    forecast, truths = model.predict(frames), soccer.pass_labels(frames)
    under_way = truths[:, 0]
    assert np.mean((forecast.after_kick > 0.5)[under_way] == truths[under_way, 1:]) > 0.9
    assert np.mean((forecast.before_kick > 0.5)[~under_way] == truths[~under_way, 1:]) > 0.9
    by_hand = soccer.Forecast(*np.array([0.25, 0.8, 0.4, 0]).reshape(4, 1, 1))
    assert by_hand.chances[0] == pytest.approx([0.25, 0.5])
