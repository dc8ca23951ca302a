"""Files written by the release 42aba96 open whole, and give what they gave then."""

import json
import runpy
from pathlib import Path

import pytest

from appo.ppo import _learner
from appo.ppo._schedules import shaping_rates

STORED = Path(__file__).with_name("stored")
RECORDED = json.loads((STORED / "recorded.json").read_text())
WORDING = "reason"


def assert_holds(found, recorded, tolerance, where):
    """Each recorded key still has its value. Keys may be added, and sentences reworded."""
    if isinstance(recorded, dict):
        assert found.keys() >= recorded.keys(), where
        for key in recorded.keys() - {WORDING}:
            assert_holds(found[key], recorded[key], tolerance, f"{where}, {key}")
    elif isinstance(recorded, list):
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, tolerance, f"{where}, {index}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=tolerance, abs=1e-5), where
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", RECORDED)
def test_a_stored_file_gives_what_it_gave(name, tmp_path, monkeypatch):
    # These runs resume late, when that release paid no guidance even with no success.
    monkeypatch.setattr(_learner, "shaping_rates", lambda *given: shaping_rates(*given[:3], 1))
    found = runpy.run_path(str(STORED / "readings.py"))["read"](name, tmp_path)
    # An update magnifies the rounding of another CPU.
    tolerance = 0.01 if name.startswith("resume") else 1e-4
    assert_holds(found, RECORDED[name], tolerance, name)
