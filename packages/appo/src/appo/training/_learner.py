"""What a session knows of a way of learning."""

from collections.abc import Generator
from typing import Protocol, Self

from appo._arrays import Groups
from appo._setup import Setup
from appo.play._figures import Scoreboard
from appo.policy._policy import Policy
from appo.runs._checkpoint import Checkpoint


class Learner(Protocol):
    """Trains a policy. It writes no file, and the session asks for its state between two rows."""

    setup: Setup
    """With the settings that it really uses."""
    policy: Policy
    scoreboard: Scoreboard

    @classmethod
    def start(cls, setup: Setup) -> Self:
        """A learner before its first update. The settings are resolved."""

    @classmethod
    def restore(cls, setup: Setup, checkpoint: Checkpoint) -> Self:
        """The learner whose `groups` and `report` the checkpoint holds."""

    def run(self) -> Generator[dict[str, float], None, None]:
        """Train to the end of the budget. After each update, give a row of progress.csv."""

    def groups(self) -> Groups:
        """Its arrays, among them `policy_groups`, from which an agent is loaded."""

    def report(self) -> dict[str, float]:
        """Its own figures for the summary."""
