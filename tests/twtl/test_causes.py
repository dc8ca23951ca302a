import pytest
import reference
from brute_force import seeds
from cases import examples
from hypothesis import given

import twtl
from twtl.strategies import formulas

MISSION = "([A]^[0,2] then [H^1 B]^[0,3]) while (!C & !D)"


@pytest.mark.parametrize(
    ("text", "letters", "cause"),
    [
        (MISSION, "ABB", None),
        (MISSION, "---", ("missed deadline", 1, "A", 2)),
        (MISSION, "-AB-B-", ("missed deadline", 2, "B", 5)),
        (MISSION, "-AD", ("broken guard", 2, "!D", 2)),
        (MISSION, "C", ("broken guard", 1, "!C", 0)),
        (MISSION, "---C", ("missed deadline", 1, "A", 2)),
        (MISSION, "AB", ("ended early", 2, "[H^1 B]^[0,3]", 1)),
        ("A then [!C until B]^[0,3]", "A-C", ("broken guard", 2, "!C", 2)),
        ("([A]^[0,1] * [B]^[0,1]) & H^3 !C", "A---", ("missed deadline", 2, "B", 3)),
        ("([A]^[0,1] * [B]^[0,1]) & H^3 !C", "AC", ("violated rule", None, "!C", 1)),
        ("![A]^[0,3]", "--A-", ("violated rule", None, "![A]^[0,3]", 2)),
        ("always (A -> [B]^[0,1])", "ABA--", ("violated rule", None, "A -> [B]^[0,1]", 2)),
        ("[A]^[0,3] & safe", "A--C", ("violated rule", None, "safe", 3)),
    ],
)
def test_a_cause_gives_the_kind_the_stage_the_part_and_the_sample(text, letters, cause):
    trace = {name: [letter == name for letter in letters] for name in "ABCD"}
    found = twtl.parse(text, definitions={"safe": "always !C"}).explain(trace).cause
    assert found == (cause and twtl.Cause(*cause))


@examples(200)
@given(formulas(), seeds)
def test_a_whole_trace_has_a_cause_if_and_only_if_it_fails(phi, rng):
    samples = phi.horizon + 1
    trace = {name: rng.random(samples) < 0.6 for name in "AB"}
    trace |= {name: rng.integers(-4, 5, samples) / 2 for name in "xy"}
    cause = phi.explain(trace).cause
    assert (cause is None) == reference.satisfied(phi, trace)
    assert cause is None or (cause.kind != "ended early" and 0 <= cause.sample < samples)
