import itertools

import numpy as np
import pytest
from brute_force import as_trace, random_trace, row, seeds, tasks
from cases import examples
from hypothesis import assume, given

import twtl
from twtl._completion.windows import windows, with_deadlines


def every_formula(shape, latest):
    for deadlines in itertools.product(range(latest + 1), repeat=len(windows(shape.plain))):
        try:
            yield (
                deadlines,
                twtl.Formula(with_deadlines(shape.plain, iter(deadlines)), shape.semantics),
            )
        except twtl.TwtlError:
            continue


@examples(60)
@given(tasks().filter(lambda phi: 1 <= len(windows(phi.plain)) <= 3), seeds)
def test_learning_equals_brute_force(shape, rng):
    assume(shape.semantics != "gapped" or "while" not in str(shape) or "*" not in str(shape))
    samples, latest = {1: (7, 20), 2: (6, 11), 3: (4, 6)}[len(windows(shape.plain))]
    batch = random_trace(rng, 12, samples)
    good = np.arange(12) < rng.integers(1, 13)
    scores = [
        (int(((phi.bounds(batch).verdict > 0) != good).sum()), deadlines)
        for deadlines, phi in every_formula(shape, latest)
    ]
    assume(scores)
    learned = twtl.learn_deadlines(shape, row(batch, good), row(batch, ~good))
    assert (learned.misclassified, learned.deadlines) <= min(scores)
    assert (learned.misclassified, learned.deadlines) in scores or max(learned.deadlines) > latest
    verdicts = learned.formula.bounds(batch).verdict > 0
    assert learned.rejected_good == tuple(np.flatnonzero(~verdicts[good]))
    assert learned.accepted_bad == tuple(np.flatnonzero(verdicts[~good]))


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
def test_demonstrations_that_end_when_the_task_is_done(semantics):
    shape = twtl.parse("[H^2 down]^[0,999]", semantics, definitions={"down": "z < 0.1"})
    landings = [{"z": np.r_[np.ones(delay), np.zeros(3)]} for delay in (5, 40, 17)]
    learned = twtl.learn_deadlines(shape, landings)
    assert (learned.deadlines, learned.misclassified) == ((42,), 0)
    assert learned.formula == twtl.parse("[H^2 z < 0.1]^[0,42]", semantics)


def test_a_deadline_may_lie_past_the_end_of_every_trace():
    learned = twtl.learn_deadlines(twtl.parse("[!(H^5 A)]^[0,9]"), as_trace("A-"))
    assert (learned.deadlines, learned.misclassified) == ((5,), 0)
    learned = twtl.learn_deadlines(twtl.parse("[B * !(H^5 A)]^[0,9]"), as_trace("--B-"))
    assert (learned.deadlines, learned.misclassified) == ((8,), 0)


def test_two_uses_of_a_name_get_a_deadline_each_and_a_negation_keeps_its_own():
    shape = twtl.parse("(go * go) & ![B]^[0,1]", "eager", definitions={"go": "[A]^[0,9]"})
    learned = twtl.learn_deadlines(shape, as_trace("-A---A"))
    assert str(learned.formula) == "([A]^[0,1] * [A]^[0,3]) & ![B]^[0,1]"


def test_refusals():
    shape, trace = twtl.parse("[A]^[0,1] * [B]^[0,1]"), as_trace("-A--B")
    with pytest.raises(twtl.TwtlError, match="no deadline to learn"):
        twtl.learn_deadlines(twtl.parse("H^1 A"), trace)
    with pytest.raises(twtl.TwtlError, match="at least one good trace"):
        twtl.learn_deadlines(shape, [], [trace])
    with pytest.raises(twtl.TwtlError, match=r"in bad trace 1, .*'B'"):
        twtl.learn_deadlines(shape, trace, [trace, {"A": [True]}])
    with pytest.raises(twtl.TwtlError, match="max_boxes=1"):
        twtl.learn_deadlines(shape, trace, max_boxes=1)
