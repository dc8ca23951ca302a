"""Times automata, planning, verification, relaxation and learning.

    python benchmarks/automata.py [--repeats N]

Each row is the median CPU time of a whole call, from the formula's text, after one call to warm
Numba's cache. PyTWTL needs Python 2.7, so its figures are stated ones, and are not measured here.
"""

import argparse
import statistics
import time

import networkx as nx
import numpy as np

import twtl

# Measured on one core of an AMD EPYC.
PYTWTL_SECONDS = {"[H^10 A]^[0,100]": 0.015, "[H^100 A]^[0,1000]": 4.1}

REGIONS = {"A": (90, 10), "B": (10, 85), "C": (85, 90), "D": (45, 10), "E": (5, 95)}


def automaton(text, semantics, minimise=False):
    whole = twtl.parse(text, semantics).automaton().build()
    note = f"{len((whole.minimized() if minimise else whole).states):,} states"
    if text in PYTWTL_SECONDS and semantics == "eager" and not minimise:
        note += f"; PyTWTL takes {PYTWTL_SECONDS[text]} s"
    return note


def field(size=100):
    """A grid with a tenth of its cells walled at random, and five regions of 3x3 cells."""
    cells = np.where(np.random.default_rng(0).random((size, size)) < 0.1, "#", ".")
    cells[:2, :2] = "."
    for name, (row, column) in REGIONS.items():
        cells[row : row + 3, column : column + 3] = name
    return twtl.grid_world("\n".join(map("".join, cells)))


def mission(deadline, semantics):
    return twtl.parse(" * ".join(f"[H^3 {name}]^[0,{deadline}]" for name in REGIONS), semantics)


def planning(world, deadline, semantics):
    found = twtl.plan(mission(deadline, semantics), world, (0, 0))
    return f"done at {found.completed_at}, " + (
        "satisfied" if found.satisfied else f"relaxation {found.relaxation}"
    )


def conveyor(lanes=100, stations=100):
    """Every run moves one station on at each step, and may change lane."""
    graph = nx.DiGraph()
    for lane, station in np.ndindex(lanes, stations):
        # Each region ends at the same station in every lane, and starts sooner in some.
        names = {n for i, n in enumerate(REGIONS) if -(lane % 7) <= station - 19 * i - 12 < 4}
        graph.add_node((lane, station), labels=names)
        for turn in (-1, 0, 1):
            graph.add_edge((lane, station), ((lane + turn) % lanes, (station + 1) % stations))
    return graph


def verification(graph):
    result = twtl.verify(mission(10, "eager"), graph, (0, 0), relaxed=True)
    return f"worst relaxation {result.relaxation}"


def visits(rng, traces, stages, samples, slowest):
    """Traces that visit each region in turn for five samples, after a random wait."""
    batch = {name: np.zeros((traces, samples), dtype=bool) for name in list(REGIONS)[:stages]}
    arrivals = np.cumsum(rng.integers(5, slowest, (stages, traces)), axis=0)
    for values, times in zip(batch.values(), arrivals, strict=True):
        values |= np.abs(np.arange(samples) - times[:, None] - 2) <= 2
    return batch


def relaxation(batch):
    return f"median {np.median(mission(150, 'eager').relaxation(batch)):.0f}"


def learning(good, bad):
    shape = twtl.parse(" * ".join(f"[H^3 {name}]^[0,9]" for name in good), "eager")
    return f"{twtl.learn_deadlines(shape, good, bad).misclassified} misclassified"


def cases():
    rng, world = np.random.default_rng(0), field()
    for text in PYTWTL_SECONDS:
        yield f"Automaton of `{text}`, eager", automaton, (text, "eager")
    yield "The same, window", automaton, (text, "window")
    yield "The same, eager and minimised", automaton, (text, "eager", True)
    for semantics in twtl.SEMANTICS:
        yield f"Plan 5 stages of 200 on 100x100, {semantics}", planning, (world, 200, semantics)
    yield "The same with deadlines of 100, eager", planning, (world, 100, "eager")
    yield "Verify 5 stages on 10,000 nodes, relaxed", verification, (conveyor(),)
    yield "Relaxation of 4,096 traces of 1,000", relaxation, (visits(rng, 4096, 5, 1000, 190),)
    yield "Relaxation of one trace of 1,000,000", relaxation, (visits(rng, 1, 5, 10**6, 190_000),)
    for stages in (3, 5):
        traces = visits(rng, 200, stages, 500, 60), visits(rng, 200, stages, 500, 95)
        yield f"Learn {stages} deadlines from 400 overlapping traces", learning, traces


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    print("| Work | Seconds | Result |\n| --- | --- | --- |")
    for name, work, arguments in cases():
        result, seconds = work(*arguments), []
        for _ in range(repeats):
            start = time.process_time()
            work(*arguments)
            seconds.append(time.process_time() - start)
        print(f"| {name} | {statistics.median(seconds):.3g} | {result} |", flush=True)


if __name__ == "__main__":
    main()
