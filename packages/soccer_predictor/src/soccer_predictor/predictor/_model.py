"""A trained network, and its file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, cast, get_args

import numpy as np
import torch
from scipy.special import expit

from soccer_predictor._arrays import Array, Floats
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import read_arrays, write_arrays
from soccer_predictor.game._frames import ACTIONS, Frames
from soccer_predictor.game._images import SHAPE
from soccer_predictor.predictor._networks import DEADLINE, PASS_OUTPUTS, Cnn, on_coordinates
from soccer_predictor.predictor._samples import View, inputs

_KIND = "pass predictor"
_BATCH = 256


class Forecast(NamedTuple):
    """What a model makes of n frames."""

    now: Floats
    """(n, 1): the chance that `pass` holds."""
    after_kick: Floats
    """(n, d): its chance at each of the next d frames, if it holds now."""
    before_kick: Floats
    """(n, d): the same if it does not, so that the pass has yet to be kicked."""
    action_logits: Floats
    """(n, 19)"""
    goal: Floats = np.empty((0, 0))
    """(n, d): the chance of having scored by each of the next d frames. (n, 0) if not known."""

    @property
    def chances(self) -> Floats:
        """(n, d + 1): of `pass` now, and at each of the next d frames."""
        ahead = self.now * self.after_kick + (1 - self.now) * self.before_kick
        return np.concatenate([self.now, ahead], axis=1)


@dataclass
class Model:
    """A predictor of passes, and perhaps of goals."""

    view: View
    network: torch.nn.Module
    calibration: Floats
    """A slope and an offset for each of the 2d + 1 logits of `pass`, and then the d of a goal."""
    seen: list[str]
    """The sources of the games that it was fitted or calibrated on, and may not be scored on."""

    @classmethod
    def untrained(cls, view: View, *, goals: bool = False) -> Self:
        if view not in get_args(View):
            raise SoccerError(f"Unknown view {view!r}. Choose from {', '.join(get_args(View))}.")
        ones = np.ones(PASS_OUTPUTS + DEADLINE * goals)
        network = (on_coordinates if view == "coordinates" else Cnn)(len(ones))
        return cls(view, network, np.array([ones, 0 * ones]), [])

    @property
    def foresees_goals(self) -> bool:
        return bool(self.calibration.shape[1] > PASS_OUTPUTS)

    def __call__(self, seen: Array) -> Forecast:
        """The forecast from a batch of images, or of coordinates if that is the model's view."""
        if self.view != "coordinates" and seen.shape[1:] != SHAPE:
            raise SoccerError(f"The model reads images of shape {SHAPE}, not {seen.shape[1:]}.")
        with torch.inference_mode():
            batches = torch.split(torch.from_numpy(np.ascontiguousarray(seen)), _BATCH)
            logits = torch.cat([self.network(batch) for batch in batches]).numpy()
        events, actions = np.split(logits, [-ACTIONS], axis=1)
        chances = expit(events * self.calibration[0] + self.calibration[1])
        *passes, goal = np.split(chances, [1, DEADLINE + 1, PASS_OUTPUTS], axis=1)
        return Forecast._make([*passes, actions, goal])

    def predict(self, frames: Frames) -> Forecast:
        """The forecast at each frame of one game."""
        return self(inputs(frames, self.view))

    def arrays(self) -> dict[str, Array]:
        """The weights and the calibration."""
        weights = {name: values.numpy() for name, values in self.network.state_dict().items()}
        return weights | {"calibration": self.calibration}

    @classmethod
    def of_arrays(cls, view: View, arrays: dict[str, Array]) -> Self:
        with torch.random.fork_rng(devices=[]):
            model = cls.untrained(view, goals=arrays["calibration"].shape[-1] > PASS_OUTPUTS)
        model.calibration = arrays["calibration"]
        names = model.network.state_dict()
        model.network.load_state_dict({name: torch.tensor(arrays[name]) for name in names})
        return model

    def save(self, path: str | Path) -> None:
        """Write a new file."""
        notes = {"view": self.view, "image": str(SHAPE), "seen": json.dumps(self.seen)}
        write_arrays(Path(path), _KIND, self.arrays(), notes)


def load_model(path: str | Path) -> Model:
    """The model in a file."""
    arrays, notes = read_arrays(Path(path), _KIND)
    if notes.get("image") != str(SHAPE):
        raise SoccerError(
            f"{path} is a model for images of shape {notes.get('image')}, and games are drawn as "
            f"{SHAPE}. Move it away, and train another."
        )
    try:
        model = Model.of_arrays(cast(View, notes["view"]), arrays)
        model.seen = json.loads(notes["seen"])
    except (KeyError, ValueError, RuntimeError) as error:
        raise SoccerError(f"{path} does not fit this version's network: {error}") from None
    return model
