"""What a run that failed shows of why."""

from collections.abc import Mapping

import numpy as np

from appo._arrays import Array

_FALL, _RISE = 0.2, 0.05


def advice(progress: Mapping[str, Array]) -> str:
    """One remedy, from the columns of progress.csv."""
    steps, success, stages = (progress[name] for name in ("steps", "success_rate", "stages_met"))
    # A rate over the first few episodes is luck.
    known = progress["episodes"] >= max(progress["episodes"].max(initial=0), 1)
    if np.count_nonzero(known) < 3:
        return "Too few episodes ended to learn from. Give it more --steps."
    if "goals_unseen" in progress and (unseen := progress["goals_unseen"][-1]) > 0:
        return (
            f"No step of training reached {unseen:.0f} of the task's goals. --check shows whether "
            "their predicates can hold, and a few demonstrations would show the way."
        )
    steps, success, stages = steps[known], success[known], stages[known]
    if success.max() - success[-1] >= _FALL:
        return (
            f"The success rate was {success.max():.0%} at step {steps[success.argmax()]:,.0f}, and "
            "then fell. A longer --rollout makes learning steadier."
        )
    _, middle, last = (third.mean() for third in np.array_split(success + stages, 3))
    if last - middle >= _RISE:
        return "It was still improving. Give it more --steps."
    return (
        "It had stopped improving. appo-evaluate shows where the failures lie: a longer window "
        "there, or a few demonstrations, may help."
    )
