"""A run that starts from another run's policy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import appo

SMALL = {"envs": 8, "evaluation_episodes": 8, "quiet": True}
TASK = appo.load_task("pendulum")
TIGHT = replace(TASK, formula="[H^40 upright]^[0,120]", offline=None)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    keys = {"mixture": "gate", "hidden": 16, "steps": 3000, "offline_steps": 600, **SMALL}
    return appo.train(TASK, out=tmp_path_factory.mktemp("runs") / "earlier", **keys).folder


def after_idling(envs):
    for _ in range(30):
        envs.step(np.zeros((envs.count, 1), np.float32))
    return envs.state


def test_it_begins_with_the_very_policy_and_its_critic(earlier, tmp_path, arena):
    keys = {"steps": 1000, "learning_rate": 1e-12, **SMALL}
    # With nothing to choose by, the clocks keep their old pace.
    hopeless = replace(TIGHT, predicates={"upright": "cos > 2"})
    run = appo.train(hopeless, out=tmp_path, start_from=earlier, **keys)
    assert "start_success_rate" in run.summary and "clone_error" not in run.summary
    # The same moment of the same episodes, as each task shows it.
    same = replace(TASK, formula="[H^40 upright]^[0,199]")
    before, after = (
        appo.load(folder).policy.read(after_idling(arena(task, count=20)))
        for folder, task in ((earlier, same), (tmp_path, TIGHT))
    )
    assert before.offline.size and after.offline == pytest.approx(before.offline, abs=1e-4)
    assert after.rows == pytest.approx(before.rows, abs=1e-4)
    assert np.corrcoef(before.critic, after.critic)[0, 1] == pytest.approx(1)


def test_it_resumes_once_the_earlier_run_is_gone(earlier, tmp_path):
    keys = {"out": tmp_path / "run", "start_from": shutil.copytree(earlier, tmp_path / "copy")}
    appo.train(TIGHT, steps=1000, **keys, **SMALL)
    shutil.rmtree(tmp_path / "copy")
    assert appo.train(TIGHT, steps=2000, resume=True, **keys, **SMALL).summary["steps"] > 1900


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        (replace(TIGHT, formula="[H^50 !upright]^[0,199]"), {}, "For another shape"),
        (replace(TIGHT, formula="[upright]^[0,9] then upright"), {}, "For another shape"),
        (appo.load_task("cart-pole"), {}, "was trained on"),
        (TIGHT, {"hidden": 64}, "leave hidden out"),
        (TIGHT, {"std": 0.3}, "leave std out"),
        (TIGHT, {"start_from": "nowhere"}, "not a run's folder"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(earlier, tmp_path, task, keys, message):
    with pytest.raises(appo.AppoError, match=message):
        appo.train(task, out=tmp_path / "run", **{"start_from": earlier} | keys)
    assert not (tmp_path / "run").exists()
