"""The advice after a failed run follows from that run's curves."""

import numpy as np
import pytest

from appo.runs._advice import advice

FLAT = [0] * 6


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"episodes": FLAT, "success_rate": [np.nan] * 6}, "Too few episodes"),
        ({"episodes": [0, 1, 2, 3, 4, 5]}, "Too few episodes"),
        ({"goals_unseen": [3, 3, 2, 2, 2, 2]}, "reached 2 of the task's goals"),
        ({"success_rate": [0, 0.2, 0.6, 0.3, 0.1, 0.1]}, "was 60% at step 3,000"),
        ({"success_rate": [1, 0, 0, 0, 0, 0], "episodes": [2, *[100] * 5]}, "stopped improving"),
        ({"stages_met": [0, 0, 0.2, 0.4, 0.7, 1], "goals_unseen": FLAT}, "still improving"),
        ({"stages_met": [0, 0.7, 1, 1, 1, 1]}, "stopped improving"),
    ],
)
def test_the_advice_is_true_of_the_run(columns, said):
    plain = {"steps": range(1000, 7000, 1000), "success_rate": FLAT, "stages_met": FLAT}
    progress = plain | {"episodes": [100] * 6} | columns
    assert said in advice({name: np.array(values, float) for name, values in progress.items()})
