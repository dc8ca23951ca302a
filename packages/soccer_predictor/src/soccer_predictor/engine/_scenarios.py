"""The games that the engine can play, and the script that goes with each."""

from typing import Literal, NamedTuple

from soccer_predictor._errors import SoccerError

Script = Literal["passing", "attacking", "keep-away"]


class Scenario(NamedTuple):
    name: str
    """The engine's own."""
    steps: int
    script: Script

    @property
    def has_lanes(self) -> bool:
        """In a match the three nearest players say too little, so the state has the lanes too."""
        return self.script == "keep-away"

    def length(self, limit: int | None = None) -> int:
        return min(self.steps, limit or self.steps)


_MATCHES = ("competition", "easy_stochastic", "hard_stochastic", "kaggle", "stochastic")
_DRILLS = (
    "3_vs_1_with_keeper",
    "corner",
    "counterattack_easy",
    "counterattack_hard",
    "empty_goal",
    "empty_goal_close",
    "pass_and_shoot_with_keeper",
    "run_pass_and_shoot_with_keeper",
    "run_to_score",
    "run_to_score_with_keeper",
)
ENGINE_SCENARIOS = (
    *(Scenario(f"academy_{name}", 400, "attacking") for name in _DRILLS),
    Scenario("academy_single_goal_versus_lazy", 3000, "attacking"),
    Scenario("1_vs_1_easy", 500, "attacking"),
    Scenario("5_vs_5", 3000, "keep-away"),
    *(Scenario(f"11_vs_11_{name}", 3000, "keep-away") for name in _MATCHES),
)
_OWN = {scenario.name: scenario for scenario in ENGINE_SCENARIOS}
_SCENARIOS = {
    "attack": _OWN["academy_3_vs_1_with_keeper"],
    "academy": _OWN["academy_3_vs_1_with_keeper"]._replace(script="passing"),
    "11v11": _OWN["11_vs_11_stochastic"],
} | _OWN


def scenario_named(name: str) -> Scenario:
    if name not in _SCENARIOS:
        raise SoccerError(
            f"Unknown scenario {name!r}. Choose attack, academy or 11v11, or one of the engine's "
            f"own: {', '.join(_OWN)}."
        )
    return _SCENARIOS[name]
