"""The CNN as appo's offline policy and predictor, made when it is first needed."""

import os
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from platformdirs import user_data_path

from appo import State
from soccer_predictor._arrays import Array, Floats, Mask, Pixels
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import SUFFIX, locked
from soccer_predictor.engine._recording import record
from soccer_predictor.engine._scenarios import scenario_named
from soccer_predictor.predictor._model import Forecast, Model, load_model
from soccer_predictor.predictor._training import fit

HOME_VARIABLE = "SOCCER_PREDICTOR_HOME"


def home() -> Path:
    """Where the built-in tasks keep their recordings and models."""
    return Path(os.environ.get(HOME_VARIABLE) or user_data_path("soccer_predictor"))


class CnnPrior:
    """An `appo.OfflinePolicy` and an `appo.Predictor` in one, for a scenario.

    On first use it loads `model.safetensors` from `folder`, by default the scenario's under
    `home()`. If there is none, it records the expert for `steps` and trains one, which foresees
    goals too if the expert is one that attacks.
    """

    stride = 1

    def __init__(
        self, scenario: str, steps: int, limit: int | None = None, folder: str | Path | None = None
    ) -> None:
        self.scenario, self.steps, self.limit, self._folder = scenario, steps, limit, folder
        self._last: tuple[Pixels, Forecast] | None = None

    @property
    def folder(self) -> Path:
        return home() / self.scenario if self._folder is None else Path(self._folder)

    @cached_property
    def model(self) -> Model:
        path = self.folder / f"model{SUFFIX}"
        if not path.exists():
            with locked(self.folder):
                if not path.exists():
                    games = record(
                        self.scenario, self.folder / "games", self.steps, limit=self.limit
                    )
                    fit(games, goals=scenario_named(self.scenario).script == "attacking").save(path)
        if (model := load_model(path)).view != "trail":
            raise SoccerError(f"{path} sees the {model.view}, and the game gives the trail.")
        return model

    def arrays(self) -> dict[str, Array]:
        """What a run keeps of it, as an `appo.Storable`."""
        return self.model.arrays()

    def with_arrays(self, arrays: dict[str, Array]) -> Self:
        other = type(self)(self.scenario, self.steps, self.limit, self._folder)
        other.model = Model.of_arrays("trail", arrays)
        return other

    def distribution(self, state: State) -> Floats:
        return self._forecast(state).action_logits

    def predict(self, state: State, signals: dict[str, Array]) -> dict[str, Array]:
        """The word of eq. 32: the chance of `pass` now, and at each of the next d steps.

        `goal` is the chance of having scored by then, and `stage` the stages that are met now.
        """
        forecast = self._forecast(state)
        word = {"pass": forecast.chances, "stage": state.stage[:, None]}
        if self.model.foresees_goals:
            word["goal"] = np.pad(forecast.goal, ((0, 0), (1, 0)))
        return word

    def reset(self, mask: Mask) -> None:
        """The image holds the history, so there is nothing to forget."""

    def _forecast(self, state: State) -> Forecast:
        """Both heads are asked about the same images, one after the other."""
        images, last = state.observation["image"], self._last
        if last is None or not np.array_equal(images, last[0]):
            self._last = last = (images.copy(), self.model(images))
        return last[1]


attack_prior = CnnPrior("attack", steps=60_000, limit=163)
academy_prior = CnnPrior("academy", steps=60_000)
eleven_prior = CnnPrior("11v11", steps=80_000, limit=1000)
