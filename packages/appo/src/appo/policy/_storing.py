"""A mixture as a checkpoint's arrays, and back."""

from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from appo._arrays import Array, Groups
from appo._errors import AppoError
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.policy._policy import OfflinePolicy, Policy
from appo.tasks._task import Task, imported


@runtime_checkable
class Storable(Protocol):
    """An `OfflinePolicy` or a `Predictor` with these methods has its weights saved with a run.

    The run then acts the same, whatever becomes of the files that the object was made from.
    """

    def arrays(self) -> dict[str, Array]:
        """Its weights, by name."""

    def with_arrays(self, arrays: dict[str, Array]) -> Self:
        """A new object like this one, with those weights."""


def policy_groups(policy: Policy) -> Groups:
    """The arrays of both halves. A task's own offline policy has none unless it is `Storable`."""
    groups = {"policy": policy.arrays()}
    if isinstance(policy.offline, Policy | Storable):
        key = "clone" if isinstance(policy.offline, Policy) else "offline"
        groups[key] = policy.offline.arrays()
    return groups


def stored_policy(problem: Problem, settings: Settings, groups: Groups, device: str) -> Policy:
    """The mixture that `policy_groups` gave. It imports the task's `offline`, if that is a half."""

    def half(group: str) -> Policy:
        policy = Policy(problem, settings.hidden, None, device)
        try:
            policy.load(groups[group])
        except (KeyError, ValueError) as error:
            raise AppoError(f"The checkpoint's {group} does not fit its task: {error}") from None
        return policy

    policy = half("policy")
    if "clone" in groups:
        policy.offline = half("clone")
    elif settings.mixture != "none":
        policy.offline = restored(imported(problem.task.offline, "offline"), "offline", groups)
        if not isinstance(policy.offline, OfflinePolicy):
            raise AppoError("The run's mixture holds an OfflinePolicy, and this task has none.")
    return policy


def require_same_network(run: str | Path, trained: Task, given: Task) -> None:
    """Refuse to put the weights of a task's own module into appo's layers, or the reverse."""
    if (trained.network is None) != (given.network is None):
        before, now = (task.describe()["network"] or "appo's own" for task in (trained, given))
        raise AppoError(f"The network of {run} is {before}, and this task's is {now}.")


def restored(part: Any, key: str, groups: Groups) -> Any:
    """The object that a task gives for `key`, with the weights that a checkpoint holds for it."""
    if key not in groups:
        return part
    if not isinstance(part, Storable):
        raise AppoError(f"The run holds weights for its {key}, which has no method with_arrays.")
    return part.with_arrays(groups[key])
