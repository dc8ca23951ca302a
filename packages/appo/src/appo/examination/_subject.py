"""Who is examined: a run's policy, in a chosen environment and by a chosen rule."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from appo._agent import load, trusted_task
from appo._errors import AppoError, suggest
from appo._machine import Machine
from appo.environment._backends import backend_name, names_code
from appo.environment._problem import Problem
from appo.policy._policy import Policy
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._task import Task


@dataclass(frozen=True)
class Subject:
    """A policy that sees the progress of its `own` task, and is `judged` by that or another."""

    policy: Policy
    greedy: bool
    own: Problem
    judged: Problem
    machine: Machine

    @classmethod
    def of(
        cls,
        run: Path,
        task: Task | str | Path,
        rule: tuple[str | None, Mapping[str, str]],
        greedy: bool,
        machine: Machine,
    ) -> Self:
        """`rule` is a formula in place of the task's, and predicates beside or in place of its."""
        agent = load(run, task)
        own = judged = Problem.of(agent.problem.task, like=agent.problem)
        if (changed := _ruled(own.task, *rule)) != own.task:
            judged = Problem.of(changed, like=agent.problem)
        if machine.backend == "auto" and own.task.batched_env is None:
            # Only these can be filmed, and so any episode can.
            machine = replace(machine, backend="gymnasium")
        backend_name(own.task, machine)
        return cls(agent.policy, greedy, own, judged, machine)

    def under(self, options: Mapping[str, Any]) -> Self:
        """The same in an environment with these options changed, which is tried for one step."""
        if not options:
            return self
        task = replace(self.own.task, env_options={**self.own.task.env_options, **options})
        backend_name(task, self.machine)
        try:
            own = Problem.of(task, like=self.own)
        except AppoError as error:
            raise AppoError(f"With {settings_text(options)}: {error}") from None
        return replace(self, own=own, judged=own if self.judged is self.own else self.judged)


def settings_text(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def task_to_play(run: Path, given: Task | str | Path | None, *, trust: bool) -> Task | str | Path:
    """The task to make environments from. That of the run names no code unless it is trusted."""
    if given is not None:
        return given
    checkpoint = read_checkpoint(run)
    stored, settings = checkpoint.header.problem.task, checkpoint.header.settings
    keys = ["env", "env_options", "batched_env"] * names_code(stored) + ["signals", "network"]
    keys += ["offline"] * (settings.mixture != "none" and "clone" not in checkpoint.groups)
    code = {key: value for key in keys if (value := getattr(stored, key))}
    if not code:
        return stored
    try:
        return trusted_task(stored, None)
    except AppoError:
        if "'<" in repr(code):
            raise AppoError(
                f"This run's task held Python objects ({settings_text(code)}). Give the task as "
                f"well: appo.evaluate({str(run)!r}, task)"
            ) from None
        if trust:
            return stored
    file = f"{Path(stored.name).name}.toml"
    ways = [["--task", file]] * Path(file).is_file() + [["--trust"]]
    raise AppoError(
        f"This run's task names Python code or options for it ({settings_text(code)}), and a run "
        "runs none unasked. Give the task as well (--task FILE), or trust the run if it is yours:"
        + "".join(f"\n  {shlex.join(['appo-evaluate', str(run), *way])}" for way in ways)
    )


def _ruled(task: Task, formula: str | None, define: Mapping[str, str]) -> Task:
    if formula is None and not define:
        return task
    text = task.formula if formula is None else formula
    # The task's reading carries over, but the default gives way to `then`.
    reading, predicates = task.reading, {**task.predicates, **define}
    changed = replace(task, formula=text, predicates=predicates, forecast=None)
    changed = replace(changed, semantics=None if reading == "window" else reading)
    changed.parse(text)
    for name in define:
        # A misspelt name would leave the rule as it was, and the figures would pass for new ones.
        probe = replace(changed, predicates={**changed.predicates, name: _UNUSED})
        if _UNUSED not in probe.parse(text).signals:
            hint = suggest(name, [known for known in task.predicates if known != name])
            raise AppoError(f"{name!r} is defined, and the formula does not use it. {hint}")
    return changed


_UNUSED = "a_name_that_no_task_has"
