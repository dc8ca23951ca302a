"""One step of a task's progress, for many streams."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twtl._kernels.native import kernel
from twtl._lengths import NEVER

ATOM, CONSTANT, ALL, ANY = range(4)
"""A condition is (kind, left, right): two earlier conditions, or an atom's row and wanted truth."""

HOLD, WINDOW, NOT, AND, OR, THEN = range(6)
NODE = np.dtype(
    [
        ("kind", np.int64),
        ("first", np.int64),  # its parts fill the table from here up to itself
        ("parent", np.int64),
        ("delay", np.int64),  # from its parent's start to its own; NEVER if it follows a stage
        ("length", np.int64),  # a hold's duration, a window's deadline, a negation's horizon
        ("least", np.int64),  # the least length of a window's body
        ("early", np.int64),  # whether a window closes as soon as it is met
        ("condition", np.int64),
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
        ("near", np.float64),
        ("nearest", np.float64),
        ("level", np.float64),
    ]
)

KNOBS = np.array([0.5, 0.0, 0.5, 0.0, 0.0])

Table = NDArray[Any]


@kernel
def restart(
    nodes: Table,
    states: Table,
    mask: Table,
    clock: Table,
    stage: Table,
    level: Table,
    features: Table,
) -> None:
    """Put the streams in `mask` before their first sample."""
    for stream in range(len(mask)):
        if mask[stream]:
            state = states[stream]
            for node in state:
                node["run"], node["nearest"] = 0, 0
            _begin(nodes, state, len(nodes) - 1, 0)
            clock[stream], stage[stream], level[stream] = 0, 0, 0
            features[stream] = 0


@kernel
def advance(
    tables: tuple[Table, Table, Table],
    horizon: int,
    sample: tuple[Table, Table, Table],
    states: Table,
    outputs: tuple[Table, Table, Table, Table],
    knobs: Table,
) -> None:
    """Read margins and truths (atoms, streams), with the margins' scales, and fill `outputs`."""
    conditions, nodes, stages = tables
    margins, truths, scales = sample
    clock, stage, level, features = outputs
    near, true = np.empty(len(conditions)), np.empty(len(conditions), np.bool_)
    for stream in range(len(states)):
        state, now = states[stream], clock[stream]
        for i in range(len(conditions)):
            kind, left, right = conditions[i, 0], conditions[i, 1], conditions[i, 2]
            if kind == ATOM:
                true[i] = truths[left, stream] == right
                gap = abs(margins[left, stream]) / scales[left]
                near[i] = (
                    1
                    if true[i]
                    else (
                        1 / (1 + knobs[3] * gap + gap)
                        if knobs[4] == 0
                        else np.exp(-(1 + knobs[3]) * gap)
                    )
                )
            elif kind == CONSTANT:
                true[i], near[i] = right, right
            elif kind == ALL:
                true[i], near[i] = true[left] and true[right], near[left] * near[right]
            else:
                true[i], near[i] = true[left] or true[right], max(near[left], near[right])
        for i in range(len(nodes)):
            if nodes[i]["kind"] == HOLD:
                own, condition = state[i], nodes[i]["condition"]
                own["run"] = own["run"] + 1 if true[condition] else 0
                own["near"] = near[condition]
        _follow(nodes, state, now, knobs)
        clock[stream], level[stream] = now + 1, state[-1]["level"]
        met = 0
        while met < len(stages) and state[stages[met]]["status"] == MET:
            met += 1
        stage[stream] = met
        _describe(nodes, state, now, horizon, features[stream])


@kernel
def _begin(nodes: Table, state: Table, top: int, start: int) -> None:
    """Start a node afresh, and with it each part whose start follows from that."""
    state[top]["start"], state[top]["status"] = start, OPEN
    for i in range(top - 1, nodes[top]["first"] - 1, -1):
        start = min(state[nodes[i]["parent"]]["start"] + nodes[i]["delay"], NEVER)
        state[i]["start"], state[i]["status"] = start, OPEN


@kernel
def _follow(nodes: Table, state: Table, now: int, knobs: Table) -> None:
    """Bring every node up to the sample `now`, parts first."""
    i = 0
    while i < len(nodes):
        node, own = nodes[i], state[i]
        if node["kind"] >= AND:
            _join(nodes, state, i)
        elif own["status"] != OPEN:
            pass
        elif node["kind"] == HOLD:
            _hold(node, own, now, knobs)
        elif node["kind"] == NOT:
            own["status"], own["level"] = -state[i - 1]["status"], 1 - state[i - 1]["level"]
            own["end"] = own["start"] + node["length"]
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
        if own["status"] == MET:
            own["level"] = 1
        i += 1


@kernel
def _hold(node: Any, own: Any, now: int, knobs: Table) -> None:
    held = max(now + 1 - own["start"], 0)
    if own["start"] < NEVER:
        own["nearest"] = max(own["nearest"], own["near"])
    share = held / (node["length"] + 1)
    own["level"] = knobs[0] * own["near"] + knobs[1] * own["nearest"] + knobs[2] * share
    if own["run"] < held:
        own["status"], own["level"] = FAILED, 0
    elif held > node["length"]:
        own["status"], own["end"] = MET, now


@kernel
def _window(node: Any, own: Any, body: Any, now: int) -> None:
    deadline = own["start"] + node["length"]
    own["level"] = body["level"]
    if body["status"] == MET and body["end"] <= deadline:
        own["status"], own["end"] = MET, body["end"] if node["early"] else deadline
    elif own["start"] <= now and (now >= deadline or body["start"] + node["least"] > deadline):
        own["status"] = FAILED


@kernel
def _join(nodes: Table, state: Table, i: int) -> None:
    before = nodes[i - 1]["first"] - 1
    own, left, right, kind = state[i], state[before], state[i - 1], nodes[i]["kind"]
    share = nodes[before]["weight"] / nodes[i]["weight"]
    if kind == OR:
        better = (
            left if (left["status"], left["level"]) > (right["status"], right["level"]) else right
        )
        own["status"], own["level"], own["end"] = better["status"], better["level"], better["end"]
        if left["status"] == right["status"]:
            own["end"] = min(left["end"], right["end"])
    elif kind == AND or left["status"] == MET:
        if kind == THEN and right["start"] != left["end"] + 1:
            _begin(nodes, state, i - 1, left["end"] + 1)
        own["status"], own["end"] = (
            min(left["status"], right["status"]),
            max(left["end"], right["end"]),
        )
        own["level"] = share * left["level"] + (1 - share) * right["level"]
    else:
        own["status"], own["level"] = left["status"], share * left["level"]


@kernel
def _describe(nodes: Table, state: Table, now: int, horizon: int, features: Table) -> None:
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
