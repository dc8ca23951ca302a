import itertools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from brute_force import as_trace, as_word, random_trace, seeds, tasks
from cases import examples
from hypothesis import assume, given

import twtl

LETTERS = [set(), {"A"}, {"B"}, {"A", "B"}]
PYTWTL = Path(__file__).parents[3] / "shared/data/pytwtl_verdicts.json"


def every_word(length):
    """All words of that length, as indices into LETTERS and as a batch."""
    words = np.array(list(itertools.product(range(4), repeat=length)))
    return words, {"A": words % 2 == 1, "B": words >= 2}


@pytest.mark.skipif(not PYTWTL.exists(), reason="PyTWTL's answers are not here")
def test_agrees_with_pytwtl():
    later = []
    for case in json.loads(PYTWTL.read_text()):
        phi = twtl.parse(case["formula"], "eager")
        automaton, trace = phi.automaton(), as_trace(case["word"], phi.signals)
        assert automaton.accepts(case["word"]) == case["accepted"], case
        if (at := automaton.accepted_at(case["word"])) != case["accepted_at"]:
            # PyTWTL lost an overlapping attempt, which the definition shows to finish sooner.
            assert at < case["accepted_at"], case
            assert reference.satisfied(phi, as_trace(case["word"][: at + 1], phi.signals)), case
            later.append(case)
        if case["relaxation"] is not None:
            assert phi.relaxation(trace) == case["relaxation"], case
    assert len(later) == 1


@pytest.mark.parametrize(
    ("text", "word", "verdicts"),
    [
        ("[H^1 A]^[0,4] * H^1 B", "- A A B B - -", (False, True, False)),
        ("[H^1 A]^[0,4] * H^1 B", "- A A - - B B", (True, False, True)),
        ("[H^0 A * H^0 B]^[0,3]", "A - B -", (False, False, True)),
        ("[H^0 A * H^0 B]^[0,4]", "- - A A B", (True, True, True)),
        ("[H^1 A | H^2 B]^[0,5]", "- - - B A A", (True, True, True)),
        ("[[H^1 A]^[1,3]]^[0,6]", "- - - A A - -", (True, True, True)),
    ],
)
def test_readings_and_overlapping_attempts(text, word, verdicts):
    letters = [set(letter) for letter in word.split()]
    for semantics, verdict in zip(("window", "eager", "gapped"), verdicts, strict=True):
        assert twtl.parse(text, semantics).automaton().accepts(letters) == verdict


@examples(150)
@given(tasks(max_depth=3), seeds)
def test_automaton_monitor_and_offline_verdict_agree(phi, rng):
    automaton = phi.automaton()
    trace = random_trace(rng, phi.horizon + 1)
    monitor, state = phi.monitor(), automaton.initial
    for t, letter in enumerate(as_word(trace)):
        state = automaton.step(state, letter)
        prefix = {name: values[: t + 1] for name, values in trace.items()}
        assert (state == automaton.accepting) == reference.satisfied(phi, prefix)
        verdict = monitor.update({name: values[t] for name, values in trace.items()}).verdict
        assert verdict is None or verdict == reference.satisfied(phi, trace)
    assert state == (automaton.accepting if verdict else automaton.rejecting)
    assert verdict == phi.satisfied(trace)


@examples(100)
@given(tasks())
def test_whole_and_minimal_automata_accept_exactly_the_satisfying_words(phi):
    assume(phi.horizon <= 6)
    words, batch = every_word(phi.horizon + 1)
    satisfied = phi.satisfied(batch)
    for automaton in (phi.automaton(), phi.automaton().minimized()):
        matrix, states = automaton.matrix(LETTERS), np.full(len(words), automaton.initial)
        for letters in words.T:
            states = matrix[states, letters]
        assert np.array_equal(states == automaton.accepting, satisfied)
    # Moore's refinement finds no two states of the minimal automaton alike.
    classes = np.arange(len(matrix)) == automaton.accepting
    for _ in range(phi.horizon + 2):
        classes = np.unique(np.c_[classes, classes[matrix]], axis=0, return_inverse=True)[1].ravel()
    assert len(set(classes)) == len(automaton.states)


@examples(60)
@given(tasks())
def test_each_letter_passes_exactly_the_guard_of_its_step(phi):
    automaton = phi.automaton()
    for state in automaton.states[:12]:
        guards = [(twtl.parse(guard), target) for _, guard, target in automaton.transitions(state)]
        for letter in LETTERS:
            taken = [t for guard, t in guards if reference.satisfied(guard, as_trace([letter]))]
            assert taken == [automaton.step(state, letter)]


@examples(100)
@given(tasks())
def test_witness_is_a_shortest_satisfying_word(phi):
    assume(phi.horizon <= 6)
    lengths = [n for n in range(1, phi.horizon + 2) if phi.satisfied(every_word(n)[1]).any()]
    witness = phi.witness()
    if not lengths:
        assert witness is None
    else:
        assert len(witness) == lengths[0]
        assert reference.satisfied(phi, as_trace(witness))


def test_distinct_comparisons_are_independent():
    assert twtl.parse("x > 2 & x < 1").witness() == [{"x > 2", "x < 1"}]
    assert twtl.parse("H^2 A & [!A]^[0,2]").witness() is None


def test_a_letter_may_use_the_name_of_a_comparison():
    automaton = twtl.parse("H^2 hot", definitions={"hot": "x>3"}).automaton()
    assert automaton.accepted_at([{"hot"}, {"x > 3"}, {"x>3"}]) == 2


def test_many_propositions_stay_one_guard():
    state = " & ".join(f"(a{i} | b{i})" for i in range(100))
    automaton = twtl.parse(f"[H^2 ({state})]^[0,10]", "eager").automaton()
    assert len(automaton.states) == 9 * 3 + 2
    assert state in {row.guard for row in automaton.table()}


def test_stepping_builds_only_what_it_reads():
    anywhere = " & ".join(f"[H^1 r{i}]^[0,1000000]" for i in range(40))
    automaton = twtl.parse(anywhere, "eager").automaton(max_states=100)
    assert automaton.accepted_at([{f"r{i // 2}"} for i in range(80)]) == 79


def test_an_overlapping_attempt_that_is_sure_to_lose_is_dropped():
    assert len(twtl.parse("[H^10 A]^[0,100]", "eager").automaton().states) == 91 * 11 + 2


def test_exports_hold_the_same_transitions():
    automaton = twtl.parse('H^1 `say "a\\n" &amp;` * !B').automaton()
    table, graph = automaton.table(), automaton.to_networkx()
    assert [row.guard for row in table] == ["true", *['`say "a\\n" &amp;`'] * 2, "!B"]
    assert set(graph.edges(data="guard")) == {(s, t, guard) for s, guard, t in table}
    assert [n for n, accepting in graph.nodes(data="accepting") if accepting] == [1]
    assert r'2 -> 3 [label="`say \"a\\n\" &amp;amp;`"];' in automaton.to_dot()


def test_an_automaton_can_go_to_a_worker():
    automaton = twtl.parse("[H^1 A]^[0,4]", "eager").automaton().minimized()
    state = automaton.step(automaton.initial, {"A"})
    assert pickle.loads(pickle.dumps(automaton)).step(state, {"A"}) == automaton.accepting


def test_refusals():
    phi = twtl.parse("[H^100 A]^[0,1000000]")
    with pytest.raises(twtl.TwtlError, match="more than 500 states"):
        phi.automaton(max_states=500).build()
    with pytest.raises(twtl.TwtlError, match="a letter is a set"):
        phi.automaton().accepts(["A", "A"])
    with pytest.raises(twtl.TwtlError, match="7 is not a state"):
        phi.automaton().step(7, {"A"})
    with pytest.raises(twtl.TwtlError, match="at most 400 distinct"):
        twtl.parse(" & ".join(f"p{i}" for i in range(401))).witness()


def test_checking_a_trace_loads_none_of_the_tools():
    code = "import sys, twtl; twtl.parse('A').satisfied({'A': [1]}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    tools = [f"twtl._{name}" for name in ("automata", "deadlines", "planning", "explain", "check")]
    assert not {*tools, "networkx", "matplotlib", "pyarrow"} & set(loaded.stdout.split())
