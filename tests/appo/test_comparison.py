"""The comparison's statistics and its table."""

import numpy as np
import pytest

import appo
from appo.comparison._statistics import interquartile_mean, ratio_of_medians
from appo.runs._progress import read_progress


def test_the_interquartile_mean_leaves_out_the_outer_quarters():
    estimate = interquartile_mean(np.array([900.0, 1, 2, 3, 4, -50, -60, 800]))
    assert estimate.value == 2.5
    assert estimate.low < 0 < 100 < estimate.high


def test_its_interval_holds_the_truth_about_as_often_as_it_says():
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=(20, 200)))
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.05)


def test_the_ratio_is_a_geometric_mean_of_medians():
    ours, theirs = np.array([[1.0, 2, 90], [5, 5, 5]]), np.array([[16.0, 16, 16], [10, 10, 10]])
    value, low, high = ratio_of_medians(ours, theirs)
    assert (value, low, high) == pytest.approx(np.sqrt([2 / 32, 1 / 32, 90 / 32]))


def test_the_table_counts_steps_as_the_progress_shows_them(corridor, tmp_path):
    methods = {"able": {"until_solved": True}, "a|stuck": {"method": "ppo", "learning_rate": 1e-9}}
    found = appo.compare([corridor()], methods, [0], tmp_path, workers=1, steps=15_000, quiet=True)
    progress = read_progress(tmp_path / "task/able/0")
    high = (progress["success_rate"] >= 0.8) & (progress["episodes"] == 100)
    third = np.flatnonzero(high[:-2] & high[1:-1] & high[2:])[0] + 2
    steps = progress["steps"][third]
    assert found.values("task", "able", "solved_steps") == [steps]
    assert found.values("task", "a|stuck", "solved_steps") == [15_000]
    table = (tmp_path / "table.md").read_text()
    assert "| task | a\\|stuck | 0 of 1 | 15 |" in table
    assert f"| a\\|stuck | steps | {steps / 15_000:.2f} " in table


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"steps": 1024}, {"steps": 512}, "was given 1,024 steps, not 512"),
        ({}, {"until_solved": True}, "not told to stop once solved"),
        ({"learning_rate": 0.1}, {}, "its learning_rate is 0.1"),
        ({"guidance": True}, {}, "its guidance is True"),
    ],
)
def test_runs_are_not_reported_as_others(corridor, tmp_path, monkeypatch, first, second, message):
    monkeypatch.setattr(appo.Comparison, "write", lambda *arguments: None)

    def compare(changes):
        changes = {"steps": 512, "evaluation_episodes": 2, "quiet": True} | changes
        return appo.compare([corridor()], ["ppo"], [0], tmp_path, workers=1, **changes)

    assert compare(first).table() == compare(first).table()
    with pytest.raises(appo.AppoError, match=message):
        compare(second)
