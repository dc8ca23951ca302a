"""Time Window Temporal Logic: verdicts, robustness and online monitors.

>>> import twtl
>>> phi = twtl.parse("[H^1 x > 0.5]^[0,3]")
>>> phi.robustness({"x": [0.0, 1.0, 2.0, 0.0]})
0.5
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from twtl._builder import Expression, hold, maximum, minimum, proposition, signal, sqrt, within
from twtl._errors import TwtlError
from twtl._formula import Formula, parse
from twtl._kernels.native import kernel
from twtl._monitor.monitor import BatchMonitor, BatchState, Monitor, MonitorState
from twtl._robustness.trace import Trace
from twtl._syntax.tree import SEMANTICS, Semantics

if TYPE_CHECKING:
    from twtl._automata.automaton import Automaton
    from twtl._deadlines.learning import LearnedDeadlines, learn_deadlines
    from twtl._deadlines.relaxation import WindowTiming
    from twtl._explain.explanation import Explanation
    from twtl._planning.grid import grid_world
    from twtl._planning.planning import NoPlanError, Plan, plan
    from twtl._planning.system import Run
    from twtl._planning.verification import Verification, verify
    from twtl._progress.progress import Progress
    from twtl._tables.files import read_table

__all__ = [
    "SEMANTICS",
    "Automaton",
    "BatchMonitor",
    "BatchState",
    "Explanation",
    "Expression",
    "Formula",
    "LearnedDeadlines",
    "Monitor",
    "MonitorState",
    "NoPlanError",
    "Plan",
    "Progress",
    "Run",
    "Semantics",
    "Trace",
    "TwtlError",
    "Verification",
    "WindowTiming",
    "grid_world",
    "hold",
    "kernel",
    "learn_deadlines",
    "maximum",
    "minimum",
    "parse",
    "plan",
    "proposition",
    "read_table",
    "signal",
    "sqrt",
    "verify",
    "within",
]

# Imported at their first use, so that a process that only checks traces starts quickly.
_LAZY = {
    "Automaton": "_automata.automaton",
    "Explanation": "_explain.explanation",
    "LearnedDeadlines": "_deadlines.learning",
    "NoPlanError": "_planning.planning",
    "Plan": "_planning.planning",
    "Progress": "_progress.progress",
    "Run": "_planning.system",
    "Verification": "_planning.verification",
    "WindowTiming": "_deadlines.relaxation",
    "grid_world": "_planning.grid",
    "learn_deadlines": "_deadlines.learning",
    "plan": "_planning.planning",
    "read_table": "_tables.files",
    "verify": "_planning.verification",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'twtl' has no attribute {name!r}")
        return getattr(import_module(f"twtl.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
