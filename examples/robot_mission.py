"""Plan, verify and learn the running example of Vasile, Aksaray and Belta (TCS 2017).

    python examples/robot_mission.py [PICTURE.png]

The formula is the paper's: serve A, then B or C, then D, each by a deadline. The map is our own.
It needs networkx, and matplotlib for the picture.
"""

import sys

import networkx as nx
import numpy as np

import twtl

MISSION = twtl.parse("[H^2 A]^[0,6] then ([H^1 B]^[0,3] | [H^1 C]^[1,4]) then [H^1 D]^[0,6]")
WORLD = twtl.grid_world("""
    . . . # . . D
    . # A . . # .
    . # . # C . .
    . . . . # . .
    . # B . . . .
""")
BASE = (0, 0)


def plan():
    print("Planning")
    on_time = twtl.plan(MISSION, WORLD, BASE)
    print(f"  From the base: {MISSION.explain(on_time.trace).sentence}")
    late = twtl.plan(MISSION, WORLD, (4, 6))
    print(f"  From the far corner, the best plan has relaxation {late.relaxation}:")
    for timing in MISSION.lateness(late.trace):
        print(f"    {timing.window} has lateness {timing.lateness}")
    return on_time


def patrol(detour):
    """A controller that takes `detour` steps to A if its door is shut, and serves B or C."""
    graph = nx.DiGraph()
    for route in (["base", "A0", "A1", "A2"], ["B0", "B1", "D0"], ["C0", "C1", "D0", "D1", "D1"]):
        nx.add_path(graph, route)
    graph.add_edge("base", "door")
    graph.add_edge("door", "A0", duration=detour)
    graph.add_edge("A2", "B0", duration=2)
    graph.add_edge("A2", "C0", duration=3)
    for node, data in graph.nodes(data=True):
        data["labels"] = {node[0]} & set("ABCD")
    return graph


def verify():
    print("Verification")
    holds = twtl.verify(MISSION, patrol(3), "base").holds
    print(f"  With a short detour, every run is on time: {holds}")
    slow = patrol(6)
    run = twtl.verify(MISSION, slow, "base").counterexample
    print(f"  With a long one, this run is not: {dict(zip(run.nodes, run.times, strict=True))}")
    worst = twtl.verify(MISSION, slow, "base", relaxed=True).relaxation
    print(f"  But no run is late by more than {worst} steps.")
    slow.add_edge("door", "door")
    stuck = twtl.verify(MISSION, slow, "base", relaxed=True).counterexample
    print(f"  Unless it may wait at the door for ever: {stuck.nodes}")


def recording(rng):
    """A run of a robot that dawdles at random."""
    stays = [("A", 3), (rng.choice(["B", "C"]), 2), ("D", 2)]
    places = [p for place, stay in stays for p in ["-"] * rng.integers(1, 7) + [place] * stay]
    return {name: np.array(places) == name for name in "ABCD"}


def learn():
    print("Learning")
    rng = np.random.default_rng(0)
    traces = [recording(rng) for _ in range(300)]
    good = [trace for trace in traces if MISSION.satisfied(trace)]
    bad = [trace for trace in traces if not MISSION.satisfied(trace)]
    shape = twtl.parse("[H^2 A]^[0,99] then ([H^1 B]^[0,99] | [H^1 C]^[1,99]) then [H^1 D]^[0,99]")
    learned = twtl.learn_deadlines(shape, good, bad)
    print(f"  From {len(good)} good and {len(bad)} bad runs: {learned.formula}")
    print(f"  It misclassifies {learned.misclassified}.")


if __name__ == "__main__":
    best = plan()
    verify()
    learn()
    if len(sys.argv) > 1:
        best.plot().figure.savefig(sys.argv[1], dpi=130)
