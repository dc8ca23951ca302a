import math
import runpy
import sys
from contextlib import contextmanager
from pathlib import Path

import brute_force
import networkx as nx
import numpy as np
import pytest
import reference
from brute_force import as_trace, seeds, tasks
from cases import examples
from hypothesis import assume, given

import twtl

LONGEST = 9


def random_system(rng, *, cyclic):
    graph, size = nx.MultiDiGraph(labels={"A", "B"}), int(rng.integers(2, 5 if cyclic else 8))
    for node in range(size):
        graph.add_node(node, labels={name for name in "AB" if rng.random() < 0.45})
    for node in range(size if cyclic else size - 1):
        for _ in range(rng.integers(1, 3)):
            target = rng.integers(size) if cyclic else min(node + rng.integers(1, 3), size - 1)
            graph.add_edge(node, int(target), duration=int(rng.choice([1, 1, 1, 2, 3])))
    return graph


def runs(graph, samples):
    """The distinct words of all runs from node 0, cut at `samples`."""

    def extend(node, word):
        word = (*word, frozenset(graph.nodes[node]["labels"]))
        if len(word) >= samples or not graph.out_degree(node):
            yield word[:samples]
            return
        for _, target, steps in graph.out_edges(node, data="duration"):
            yield from extend(target, word + (frozenset(),) * (steps - 1))

    return set(extend(0, ()))


def word_of(run, graph):
    """The word of `run`, once it is seen to follow the graph's edges."""
    word = [frozenset()] * (run.times[-1] + 1)
    for node, time in zip(run.nodes, run.times, strict=True):
        word[time] = frozenset(graph.nodes[node]["labels"])
    edges = set(graph.edges(data="duration"))
    assert set(zip(run.nodes, run.nodes[1:], np.diff(run.times), strict=False)) <= edges
    assert (run.nodes[0], run.times[0]) == (0, 0)
    return word


def relaxations(phi, words):
    # test_relaxation checks `relaxation` against its definition.
    return [phi.relaxation(as_trace(word)) for word in words]


@contextmanager
def unless_it_needs_eager(phi):
    """Under another reading, a relaxation may be refused. What is not refused is checked."""
    try:
        yield
    except twtl.TwtlError as error:
        assert phi.semantics != "eager" and "semantics='eager'" in str(error)


@examples(120)
@given(tasks(), seeds)
def test_planning_equals_brute_force_on_acyclic_systems(phi, rng):
    graph = random_system(rng, cyclic=False)
    words = runs(graph, 99)
    prefixes = {word[:n] for word in words for n in range(1, len(word) + 1)}
    lengths = [len(word) for word in prefixes if reference.satisfied(phi, as_trace(word))]
    least = min(relaxations(phi, words))
    if not lengths and least == math.inf:
        with pytest.raises(twtl.NoPlanError):
            twtl.plan(phi, graph, 0, max_relaxation=25)
        return
    if not lengths and phi.semantics != "eager":
        with unless_it_needs_eager(phi):
            found = twtl.plan(phi, graph, 0)
            assert 0 < found.relaxation == least and not found.satisfied
        return
    found = twtl.plan(phi, graph, 0)
    trace = as_trace(word_of(found, graph))
    assert found.satisfied == bool(lengths) == reference.satisfied(phi, trace)
    assert found.relaxation == brute_force.relaxation(phi, trace)
    if lengths:
        assert found.completed_at == min(lengths) - 1
    else:
        assert found.relaxation == least
    with unless_it_needs_eager(phi):
        found = twtl.plan(phi, graph, 0, goal="slack")
        assert found.satisfied == bool(lengths)
        lasting = [w for w in words if not lengths or reference.satisfied(phi, as_trace(w))]
        assert found.relaxation == min(relaxations(phi, lasting))


@examples(60)
@given(tasks(), seeds)
def test_no_short_path_beats_the_plan_on_cyclic_systems(phi, rng):
    assume(phi.horizon < LONGEST)
    graph = random_system(rng, cyclic=True)
    words = runs(graph, LONGEST)
    batch = {name: np.array([as_trace(word)[name] for word in words]) for name in "AB"}
    soonest = [
        n for n in range(LONGEST) if phi.satisfied(brute_force.row(batch, np.s_[:, : n + 1])).any()
    ]
    least = phi.relaxation(batch).min()
    assume(soonest or (least < math.inf and phi.semantics == "eager"))
    found = twtl.plan(phi, graph, 0)
    assert found.relaxation == phi.relaxation(as_trace(word_of(found, graph)))
    assert found.satisfied == bool(soonest)
    assert found.completed_at == soonest[0] if soonest else found.relaxation <= least


@examples(120)
@given(tasks(), seeds)
def test_verification_equals_brute_force(phi, rng):
    assume(phi.horizon < LONGEST)
    graph = random_system(rng, cyclic=rng.random() < 0.5)
    verdicts = [phi.satisfied(as_trace(word)) for word in runs(graph, phi.horizon + 1)]
    result = twtl.verify(phi, graph, 0)
    assert result.holds == all(verdicts)
    if not result:
        lost = tuple(word_of(result.counterexample, graph))
        continued = runs(graph, max(len(lost), phi.horizon + 1))
        verdicts = [phi.satisfied(as_trace(w)) for w in continued if w[: len(lost)] == lost]
        assert not all(verdicts)


@examples(120)
@given(tasks(), seeds)
def test_relaxed_verification_equals_brute_force(phi, rng):
    cyclic = rng.random() < 0.5
    graph = random_system(rng, cyclic=cyclic)
    result = None
    with unless_it_needs_eager(phi):
        result = twtl.verify(phi, graph, 0, relaxed=True)
    assume(result is not None)
    assert (result.relaxation == 0) == twtl.verify(phi, graph, 0).holds
    if not cyclic:
        assert result.relaxation == max(0, *relaxations(phi, runs(graph, 99)))
    elif result:
        # Every run is decided by the horizon of the relaxed formula.
        samples = brute_force.shifted(phi.plain, result.relaxation).horizon + 1
        assume(samples <= LONGEST)
        assert result.relaxation == max(0, *relaxations(phi, runs(graph, samples)))
    assert result.holds == (result.relaxation < math.inf)
    if not result:
        run = result.counterexample
        word = word_of(run, graph)
        if result.loops_to is None:
            assert not graph.out_degree(run.nodes[-1])
        else:
            assert run.nodes[result.loops_to] == run.nodes[-1]
            word += word[run.times[result.loops_to] + 1 :] * 60
        assert phi.relaxation(as_trace(word)) == math.inf


def line(*labels):
    graph = nx.path_graph(len(labels), nx.DiGraph)
    nx.set_node_attributes(graph, dict(enumerate(map(set, labels))), "labels")
    return graph


def test_a_run_that_only_a_finite_shift_saves():
    phi, graph = twtl.parse("([A]^[0,0] | [B]^[0,3]) then C"), line("", "", "", "A", "B", "C")
    graph.add_edge(5, 5)
    assert twtl.plan(phi, graph, 0).relaxation == 1
    assert twtl.verify(phi, graph, 0, relaxed=True).relaxation == 1


def test_no_search_changes_the_reading_unasked():
    phi, early = twtl.parse("[A]^[0,3] * [B]^[0,2]"), line("A", "B", "")
    early.add_edge(2, 2)
    assert not twtl.verify(phi, early, 0)
    with pytest.raises(twtl.TwtlError, match="semantics='eager'"):
        twtl.verify(phi, early, 0, relaxed=True)
    with pytest.raises(twtl.NoPlanError, match=r"no path satisfies .* semantics='eager'"):
        twtl.plan(phi, early, 0)

    phi, on_time = twtl.parse("[A]^[0,3] * B"), line("A", "", "", "", "B")
    assert twtl.plan(phi, on_time, 0).satisfied
    with pytest.raises(twtl.TwtlError, match="semantics='eager'"):
        twtl.plan(phi, on_time, 0, goal="slack")
    roomy = twtl.plan(twtl.parse("[A]^[0,3]"), on_time, 0, goal="slack")
    assert (roomy.satisfied, roomy.relaxation) == (True, -3)


def test_a_mission_on_a_grid(tmp_path):
    world = twtl.grid_world("A . #\n# . #\n. . B", {"A": "pick$up$"})
    phi = twtl.parse("[H^1 `pick$up$`]^[0,4] * [B]^[0,2]", "eager")
    found = twtl.plan(phi, world, (2, 0))
    assert found.nodes == [
        (2, 0),
        (2, 1),
        (1, 1),
        (0, 1),
        (0, 0),
        (0, 0),
        (0, 1),
        (1, 1),
        (2, 1),
        (2, 2),
    ]
    assert (found.satisfied, found.relaxation, found.completed_at) == (False, 1, 9)
    assert twtl.plan(phi, world, [(2, 0), (0, 1)]).nodes[0] == (0, 1)
    with pytest.raises(twtl.NoPlanError, match="up to 0 steps later"):
        twtl.plan(phi, world, (2, 0), max_relaxation=0)
    axes = found.plot()
    axes.figure.savefig(tmp_path / "plan.png")
    assert [tuple(xy[::-1]) for xy in axes.lines[0].get_xydata()] == found.nodes
    assert [text.get_text() for text in axes.texts] == ["pick$up$: 4", "B: 9"]
    assert not any(text.get_parse_math() for text in [*axes.texts, *axes.get_legend().texts])


def test_a_diagonal_move_cannot_cut_a_corner():
    world = twtl.grid_world("..#\n...", diagonal=True)
    assert world.has_edge((0, 0), (1, 1))
    assert not world.has_edge((0, 1), (1, 2))


def test_signals_on_nodes_and_labels_along_edges():
    graph = nx.Graph()
    graph.add_nodes_from((n, {"prop": {"z": z}}) for n, z in [("pad", 0), ("sky", 5)])
    graph.add_edge("pad", "sky", weight=3.0, prop={"z": 2})
    phi = twtl.parse("(H^2 z < 3) * (z > 4)")
    found = twtl.plan(phi, graph, "pad", labels="prop", duration="weight")
    assert (found.times, found.trace["z"].tolist()) == ([0, 3], [0, 2, 2, 5])


def test_no_path_at_all():
    with pytest.raises(twtl.NoPlanError, match="however late"):
        twtl.plan(twtl.parse("[B]^[0,3] then [A]^[0,3]"), line("A", "B"), 0)
    with pytest.raises(twtl.NoPlanError, match="however late"):
        twtl.plan(twtl.parse("([A]^[0,1] | [B]^[0,9]) then C"), line("A", "B", "", "C"), 0)


@pytest.mark.parametrize("duration", [0, -1, 1.5, math.nan, math.inf, "2", None, True, 10**12])
def test_a_bad_duration_is_refused(duration):
    graph = line("A", "")
    graph.edges[0, 1]["duration"] = duration
    with pytest.raises(twtl.TwtlError, match=r"edge \(0, 1\) has duration|steps in all"):
        twtl.plan(twtl.parse("A"), graph, 0)


def test_other_refusals():
    def refused(match, text="A", graph=None, start=0, **options):
        with pytest.raises(twtl.TwtlError, match=match):
            twtl.verify(twtl.parse(text), graph or line("A", "B"), start, **options)

    weighted = line("A", "B")
    weighted.edges[0, 1]["weight"] = 4
    refused("node 0 has no 'labels'", graph=nx.path_graph(2))
    refused("pass duration='weight'", graph=weighted)
    refused("no edge of the graph has a 'time'", duration="time")
    refused("'b', which labels nothing.*Did you mean 'B'", "H^1 !b")
    refused("compares the signal 'x'", "x > 1")
    refused("start 7 is not a node", start=7)
    with pytest.raises(twtl.TwtlError, match=r"from twtl\.parse, not str"):
        twtl.plan("A", line("A"), 0)
    refused("not dict", graph={0: [1]})
    refused("passed 1 pairs", "H^3 A", line("A", "A", "A", "A"), max_pairs=1)


def test_the_example_plans_verifies_and_learns(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["robot_mission.py"])
    runpy.run_path(Path(__file__).parents[2] / "examples/robot_mission.py", run_name="__main__")
    out = capsys.readouterr().out
    assert "stages were met at samples 5, 9 and 14" in out
    assert "late by more than 3 steps" in out
    assert "runs: [H^2 A]^[0,6] then ([H^1 B]^[0,3] | [H^1 C]^[1,4]) then [H^1 D]^[0,6]" in out
