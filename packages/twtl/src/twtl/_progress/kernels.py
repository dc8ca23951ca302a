"""One step of a task's progress, for many streams."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from twtl._kernels.native import kernel
from twtl._syntax.lengths import NEVER

ATOM, CONSTANT, ALL, ANY = range(4)
"""A condition is (kind, left, right): two earlier conditions, or an atom's row and wanted truth."""

HOLD, WINDOW, NOT, WHILE, ALWAYS, AND, OR, THEN = range(8)
NODE = np.dtype(
    [
        ("kind", np.int64),
        ("first", np.int64),  # its parts fill the table from here up to itself
        ("parent", np.int64),
        ("delay", np.int64),  # from its parent's start to its own; NEVER if it follows a stage
        ("length", np.int64),  # a hold's duration, a window's deadline, a negation's horizon
        ("least", np.int64),  # the least length of a window's body
        ("early", np.int64),  # whether a window closes as soon as it is met
        ("condition", np.int64),  # what a hold holds, or a guard; -1 for a window without one
        ("leader", np.int64),  # the hold with which it begins, or -1
        ("weight", np.int64),  # how many holds it takes
    ]
)

OPEN, MET, FAILED = 0, 1, -1
STATE = np.dtype(
    [
        ("status", np.int64),
        ("start", np.int64),  # NEVER until the stage before it has been met
        ("end", np.int64),  # once it is met, the sample at which it is complete
        ("run", np.int64),  # for how many samples a hold's condition has been true
        ("broken", np.int64),  # the first sample since its start at which its guard was false
        ("gap", np.float64),  # the distance to where that condition is true
        ("near", np.float64),  # 1 where that condition is true, and towards 0 far from it
        ("nearest", np.float64),  # the most that `near` has been since the hold's turn came
    ]
)

NEAR, NEAREST, HELD = 0.15, 0.25, 0.6
"""The shares of a hold's level. `NEAREST` never falls, so a detour costs little."""
_DECAY = 2.0

Array: TypeAlias = NDArray[Any]
# Counting references to each array that is handed on took half the time.
_inlined = partial(kernel, _nrt=False, forceinline=True)


@kernel
def restart(nodes: Array, states: Array, mask: Array, outputs: tuple[Array, Array, Array]) -> None:
    """Put the streams in `mask` before their first sample."""
    counters, levels, features = outputs
    for stream in range(len(mask)):
        if mask[stream]:
            state = states[stream]
            for i in range(len(state)):
                state[i]["run"], state[i]["nearest"] = 0, 0
            _begin(nodes, state, len(nodes) - 1, 0)
            counters[:, stream], levels[:, stream], features[stream] = 0, 0, 0


@kernel
def advance(
    tables: tuple[Array, Array, Array],
    horizon: int,
    sample: tuple[Array, Array, Array],
    states: Array,
    holding: Array,
    outputs: tuple[Array, Array, Array],
) -> None:
    """Read margins and truths (atoms, streams), with the margins' scales, and fill `outputs`.

    Those are the clocks and stages (2, streams), the levels and their banked parts (2, streams),
    and the features (streams, k). `holding` (streams, conditions) gets each condition's truth.
    """
    conditions, nodes, stages = tables
    margins, truths, scales = sample
    counters, levels, features = outputs
    gap, scratch = np.empty(len(conditions)), np.empty(len(nodes))
    for stream in range(len(states)):
        state, true, now = states[stream], holding[stream], counters[0, stream]
        # A condition's gap is the distance to where it is true, with margins as coordinates.
        for i in range(len(conditions)):
            kind, left, right = conditions[i, 0], conditions[i, 1], conditions[i, 2]
            if kind == ATOM:
                true[i] = truths[left, stream] == right
                gap[i] = 0 if true[i] else abs(margins[left, stream]) / scales[left]
            elif kind == CONSTANT:
                true[i], gap[i] = right, 0 if right else np.inf
            elif kind == ALL:
                true[i], gap[i] = (
                    true[left] and true[right],
                    np.sqrt(gap[left] ** 2 + gap[right] ** 2),
                )
            else:
                true[i], gap[i] = true[left] or true[right], min(gap[left], gap[right])
        for i in range(len(nodes)):
            if nodes[i]["kind"] == HOLD:
                own, condition = state[i], nodes[i]["condition"]
                own["run"] = own["run"] + 1 if true[condition] else 0
                own["gap"], own["near"] = gap[condition], _nearness(gap[condition])
                if own["start"] < NEVER:
                    own["nearest"] = max(own["nearest"], own["near"])
        _follow(nodes, state, true, now)
        met = 0
        while met < len(stages) and state[stages[met]]["status"] == MET:
            met += 1
        counters[0, stream], counters[1, stream] = now + 1, met
        levels[0, stream] = _level(nodes, state, now, 1.0, scratch)
        levels[1, stream] = min(_level(nodes, state, now, 0.0, scratch), levels[0, stream])
        _describe(nodes, state, true, now, horizon, features[stream])


@kernel
def deadlines(nodes: Array, states: Array, holds: Array, windows: Array) -> Array:
    """(streams, holds): when each one's window closes, if it has begun and all above it is open."""
    due = np.full((len(states), len(holds)), np.inf)
    for stream in range(len(states)):
        for goal, node in enumerate(holds):
            going = states[stream, node]["start"] < NEVER
            while going and states[stream, node]["status"] == OPEN and node < len(nodes) - 1:
                node = nodes[node]["parent"]
            if going and states[stream, node]["status"] == OPEN:
                window = windows[goal]
                due[stream, goal] = states[stream, window]["start"] + nodes[window]["length"]
    return due


@_inlined
def _nearness(gap: float) -> float:
    """Beyond a typical margin it falls as 1 / gap, so that a far goal still has a slope."""
    return float(np.exp(-_DECAY * min(gap, 1)) / max(gap, 1))


@_inlined
def _begin(nodes: Array, state: Array, top: int, start: int) -> None:
    """Start a node afresh, and with it each part whose start follows from that."""
    state[top]["start"], state[top]["status"], state[top]["broken"] = start, OPEN, NEVER
    for i in range(top - 1, nodes[top]["first"] - 1, -1):
        start = min(state[nodes[i]["parent"]]["start"] + nodes[i]["delay"], NEVER)
        state[i]["start"], state[i]["status"], state[i]["broken"] = start, OPEN, NEVER


@_inlined
def _follow(nodes: Array, state: Array, true: Array, now: int) -> None:
    """Bring every node's status up to the sample `now`, parts first."""
    i = 0
    while i < len(nodes):
        node, own = nodes[i], state[i]
        if node["kind"] != HOLD and node["condition"] >= 0 and own["start"] <= now:
            own["broken"] = min(own["broken"], NEVER if true[node["condition"]] else now)
        if node["kind"] >= AND:
            _join(nodes, state, i)
        elif own["status"] != OPEN:
            pass
        elif node["kind"] == HOLD:
            if own["run"] < now + 1 - own["start"]:
                own["status"] = FAILED
            elif now - own["start"] >= node["length"]:
                own["status"], own["end"] = MET, now
        elif node["kind"] == NOT:
            own["status"], own["end"] = -state[i - 1]["status"], own["start"] + node["length"]
        elif node["kind"] == WHILE:
            _while(own, state[i - 1], now)
        elif node["kind"] == ALWAYS:
            # The oldest open attempt is the one to follow. Once it is met, that is the next.
            own["status"] = min(state[i - 1]["status"], OPEN)
            if state[i - 1]["status"] == MET:
                _begin(nodes, state, i - 1, now + 1)
                for part in range(node["first"], i):
                    state[part]["nearest"] = 0
        elif state[i - 1]["start"] > own["broken"]:
            own["status"] = FAILED
        elif state[i - 1]["status"] == FAILED:
            # The window tries again, and the new attempt may reach back over its first hold.
            start, leader = now, nodes[i - 1]["leader"]
            if leader >= 0:
                start -= min(state[leader]["run"] - 1, nodes[leader]["length"])
            _begin(nodes, state, i - 1, max(start, state[i - 1]["start"] + 1))
            i = node["first"]
            continue
        else:
            _window(node, own, state[i - 1], now)
        i += 1


@_inlined
def _window(node: Any, own: Any, body: Any, now: int) -> None:
    deadline = own["start"] + node["length"]
    if body["status"] == MET and body["end"] <= deadline:
        own["status"], own["end"] = MET, body["end"] if node["early"] else deadline
    elif own["start"] <= now and (now >= deadline or body["start"] + node["least"] > deadline):
        own["status"] = FAILED


@_inlined
def _while(own: Any, body: Any, now: int) -> None:
    if body["status"] == MET and body["end"] <= now and body["end"] < own["broken"]:
        own["status"], own["end"] = MET, body["end"]
    elif body["status"] == FAILED or own["broken"] <= now:
        own["status"] = FAILED


@_inlined
def _join(nodes: Array, state: Array, i: int) -> None:
    own, left, right = state[i], state[nodes[i - 1]["first"] - 1], state[i - 1]
    kind = nodes[i]["kind"]
    if kind == OR:
        first = (left["status"], -left["end"]) > (right["status"], -right["end"])
        better = left if first else right
        own["status"], own["end"] = better["status"], better["end"]
    elif kind == AND or left["status"] == MET:
        if kind == THEN and right["start"] != left["end"] + 1:
            _begin(nodes, state, i - 1, left["end"] + 1)
        own["status"] = min(left["status"], right["status"])
        own["end"] = max(left["end"], right["end"])
    else:
        own["status"] = left["status"]


@_inlined
def _level(nodes: Array, state: Array, now: int, present: float, level: Array) -> float:
    """The task's level. With `present` at 0, only what stays whatever happens next."""
    for i in range(len(nodes)):
        node, own, kind = nodes[i], state[i], nodes[i]["kind"]
        if own["status"] == MET:
            level[i] = 1
        elif kind == HOLD:
            held = max(now + 1 - own["start"], 0) / (node["length"] + 1)
            level[i] = NEAREST * own["nearest"] + present * (NEAR * own["near"] + HELD * held)
            level[i] *= own["status"] == OPEN
        elif kind in (WINDOW, WHILE, ALWAYS):  # a side condition earns nothing by lasting
            level[i] = 0 if own["status"] == FAILED and own["broken"] < NEVER else level[i - 1]
        elif kind == NOT:
            level[i] = 1 - level[i - 1]
        else:
            left, right = nodes[i - 1]["first"] - 1, i - 1
            if kind == OR:
                first = (state[left]["status"], level[left]) > (
                    state[right]["status"],
                    level[right],
                )
                level[i] = level[left if first else right]
            else:
                share = nodes[left]["weight"] / node["weight"]
                due = kind == AND or state[left]["status"] == MET
                level[i] = share * level[left] + (1 - share) * level[right] * due
    return float(level[-1])


@_inlined
def _describe(
    nodes: Array, state: Array, true: Array, now: int, horizon: int, features: Array
) -> None:
    features[0] = min((now + 1) / (horizon + 1), 1)
    column = 1
    for i in range(len(nodes)):
        node, own = nodes[i], state[i]
        samples = min(node["length"], horizon) + 1
        elapsed = min(max(now + 1 - own["start"], 0) / samples, 1)
        if node["kind"] == HOLD:
            features[column] = own["run"] > 0
            features[column + 1] = min(own["run"] / samples, 1)
            features[column + 2] = elapsed if own["status"] != FAILED else 0
            column += 3
        elif node["kind"] == WINDOW:
            features[column] = elapsed
            features[column + 1] = own["status"] == MET
            column += 2
        if node["kind"] != HOLD and node["condition"] >= 0:
            features[column] = true[node["condition"]]
            column += 1
