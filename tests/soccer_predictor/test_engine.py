"""The real engine, and the whole pipeline on it."""

import csv
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image

import appo
import soccer_predictor as soccer
from soccer_predictor import SoccerError
from soccer_predictor.commands._soccer import main
from soccer_predictor.engine import _pool
from soccer_predictor.engine._scenarios import ENGINE_SCENARIOS
from soccer_predictor.predictor._samples import inputs


def test_play_shows_what_a_recording_of_it_shows():
    """Otherwise the CNN would be trained on one thing and asked about another."""
    games, mask = soccer.PassingGames("academy", 2, seed=0, limit=60), np.array([False, True])
    games.reset(np.ones(2, bool))
    for _ in range(5):
        games.step(np.array([3, 3]))
    seen, frames, infos = [games.reset(mask)], [games.frames[1:]], []
    # The scenario starts with three attackers and a keeper, a defender and their keeper.
    assert np.isfinite(frames[0].players[0, :, :, 0]).sum(axis=1).tolist() == [4, 2]
    assert frames[0].ball[0] == pytest.approx((0.62 * 52.5, 0), abs=1)
    while True:
        step = games.step(soccer.expert(games.frames))
        seen, frames = [*seen, step.observation], [*frames, games.frames[1:]]
        infos.append(step.info)
        if (ended := step.terminated | step.truncated)[1]:
            break
        if ended[0]:
            games.reset(ended)
    game = soccer.Frames.join(frames)
    assert len(game) <= 61
    trace = soccer.find_signals(game)
    assert trace["received"].any()
    # A recording does not say that play was ended by a loss.
    for name in trace.keys() - ({"lost", "ours"} if step.terminated[1] else set()):
        assert [info[name][1] for info in infos] == trace[name][1:].tolist(), name
    for key, view in (("image", "trail"), ("state", "coordinates")):
        np.testing.assert_allclose([s[key][1] for s in seen], inputs(game, view), atol=1e-6)


def test_the_task_pays_each_reception_and_charges_for_losing_the_ball():
    env = appo.make_env("soccer-academy")
    env.reset(seed=0)
    total = passes = 0
    for action in [3] * 6 + [11] + [0] * 30 + [3] * 363:
        _, reward, terminated, truncated, info = env.step(action)
        total, passes = total + reward, passes + info["passes"]
        if terminated or truncated:
            break
    assert (terminated, info["losses"], passes, total) == (True, True, 1, 0)


def test_every_scenario_of_the_engine_can_be_named():
    import envpool

    names = [name for name in envpool.list_all_envs() if name.startswith("gfootball/")]
    lengths = {name: envpool.make_spec(name).config.max_episode_steps for name in names}
    assert {f"gfootball/{s.name}-v1": s.steps for s in ENGINE_SCENARIOS} == lengths


def test_a_users_formula_reads_events_and_positions_in_another_scenario():
    task = appo.Task(
        "soccer_predictor:make_env",
        "([in_box & goal_distance < 12]^[0,30] then [goal]^[0,30]) while ours",
        info=("in_box", "goal_distance", "goal", "ours"),
        env_options={"scenario": "academy_empty_goal_close"},
    )
    env, ended, seen = appo.TaskWrapper(soccer.make_env(**task.env_options), task), False, []
    env.reset(seed=0)
    while not ended:
        _, reward, ended, _, info = env.step(5)  # run to the right
        seen.append(info["ball_x"])
    env.close()
    assert (reward, info["goal"], info["ours"]) == (1, True, True)
    assert (seen[0], seen[-2]) == pytest.approx((0.77 * 52.5, 52.5), abs=1.5)


def test_closing_frees_an_engines_memory_and_its_death_is_reported():
    others = set(psutil.Process().children())
    closed, killed = (soccer.PassingGames("academy", 1, seed=0) for _ in range(2))
    closed.close()
    (process,) = set(psutil.Process().children()) - others
    process.terminate()  # which is meant for the run, and is ignored
    killed.reset(np.ones(1, bool))
    process.kill()
    with pytest.raises(SoccerError, match="process has ended"):
        killed.step(np.zeros(1, int))
    assert not set(psutil.Process().children()) - others


def test_recording_goes_on_where_it_stopped(tmp_path):
    first = soccer.record("11v11", tmp_path, 20, limit=20, quiet=True)
    kept = (tmp_path / "game-00000.safetensors").read_bytes()
    main(["record", "11v11", str(tmp_path), "--steps", "40", "--limit", "20"])
    assert [len(game) for game in (*first, *soccer.read_games(tmp_path))] == [21, 21, 21]
    assert (tmp_path / "game-00000.safetensors").read_bytes() == kept
    assert np.isfinite(first[0].frames.players[0]).all()
    with pytest.raises(SoccerError, match="other than academy"):
        soccer.record("academy", tmp_path, 100)


def test_from_nothing_to_an_agent_and_its_gif(tmp_path):
    script = """
import shutil, appo, soccer_predictor
from soccer_predictor.commands._soccer import main

soccer_predictor.academy_prior.steps, soccer_predictor.academy_prior.limit = 600, 100
appo.train("soccer-academy", steps=1000, envs=2, evaluation_episodes=8)

# The run has its own copy of the CNN.
shutil.move("home", "moved")
del soccer_predictor.academy_prior.model
main(["play", "academy"])
"""
    own = {"SOCCER_PREDICTOR_HOME": str(tmp_path / "home"), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | own, check=True)

    assert not (tmp_path / "home").exists()
    games = soccer.read_games(tmp_path / "moved" / "academy" / "games")
    assert sum(soccer.find_events(game.frames).received.sum() for game in games) > 10
    model = soccer.load_model(tmp_path / "moved" / "academy" / "model.safetensors")
    assert soccer.score(model, games).games >= 1
    run = tmp_path / "runs" / "soccer-academy-appo-0"
    summary = json.loads((run / "summary.json").read_text())
    net = summary["passes_per_1000"] - summary["losses_per_1000"]
    assert net * summary["episode_steps"] / 1000 == pytest.approx(summary["mean_return"])
    assert summary["passes_per_episode"] + summary["losses_per_episode"] > 0
    *_, last = csv.DictReader((run / "progress.csv").read_text().splitlines())
    assert 0 < float(last["alpha"]) < 1
    with Image.open(run / "agent-1000.gif") as film:
        assert film.n_frames > 5


def test_the_attack_trains_and_its_gif_is_of_an_episode_that_completes_it(
    tmp_path, monkeypatch, capsys
):
    """The script stands in for an agent that has trained for long enough."""
    model = soccer.Model.untrained("trail", goals=True)
    monkeypatch.setitem(vars(soccer.attack_prior), "model", model)
    options = {"steps": 256, "envs": 2, "evaluation_episodes": 2, "screen": False, "scout": False}
    appo.train("soccer-attack", out=tmp_path, machine=appo.Machine(threads=1), **options)
    step, draw_game, drawn = soccer.PassingGames.step, soccer.draw_game, []
    monkeypatch.setattr(
        soccer.PassingGames, "step", lambda own, _: step(own, soccer.expert(own.frames, "attack"))
    )
    monkeypatch.setattr(soccer, "draw_game", lambda *a, **k: drawn.append(a) or draw_game(*a, **k))
    main(["play", "--out", str(tmp_path)])
    assert "the first that does" in capsys.readouterr().out
    ((frames, path),) = drawn
    events = soccer.find_events(frames)
    assert events.received.sum() >= 2 and events.goal[-1] and not events.lost.any()
    with Image.open(path) as film:
        film.seek(film.n_frames - 1)
        assert (film.n_frames, film.info["duration"]) == (len(frames), 1500)


@pytest.mark.parametrize("command", ["record academy games", "play"])
@pytest.mark.parametrize(("system", "advice"), [("linux", "libegl1"), ("darwin", "qtbase")])
def test_an_engine_that_does_not_import_names_what_to_install(
    tmp_path, monkeypatch, capsys, command, system, advice
):
    (tmp_path / "envpool.py").write_text("raise ImportError('a library is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_pool, "sys", SimpleNamespace(**vars(sys) | {"platform": system}))
    monkeypatch.setenv("SOCCER_PREDICTOR_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    error = capsys.readouterr().err
    assert "a library is missing" in error and advice in error


def test_the_full_match_is_a_task_too():
    env = appo.make_env("soccer-11v11")
    env.reset(seed=0)
    observation, reward, terminated, truncated, _ = env.step(0)
    assert observation in env.observation_space
    assert (reward, terminated, truncated) == (0, False, False)
