import math

import numpy as np
import pytest
import reference
from brute_force import as_trace, seeds
from cases import examples
from hypothesis import given
from matplotlib.mathtext import MathTextParser

import twtl
from twtl.strategies import formulas


def noise(rng, samples):
    flags = {name: rng.random(samples) < 0.6 for name in "AB"}
    return flags | {name: rng.integers(-4, 5, samples) / 2 for name in "xy"}


@examples(200)
@given(formulas(), seeds)
def test_the_whole_agrees_with_the_reference_and_each_decider_has_its_margin(phi, rng):
    trace = noise(rng, phi.horizon + 1)
    explanation = phi.explain(trace)
    whole = explanation.parts[0]
    assert whole.satisfied == explanation.satisfied == reference.satisfied(phi, trace)
    assert whole.robustness == reference.robustness(phi, trace)
    assert (whole.met_at is not None) == whole.satisfied
    atoms = dict(zip(phi.predicates, phi.atoms, strict=True))
    for part in explanation.parts:
        if part.decided_at is not None:
            margin = reference.margin(atoms[part.decided_by], trace, part.decided_at)
            assert abs(margin) == abs(part.robustness)
            assert part.decided_at >= part.start
        if part.robustness:
            assert (part.robustness > 0) == part.satisfied
    if whole.satisfied and phi.semantics == "eager":
        word = [
            {text for text, atom in atoms.items() if reference.truth(atom, trace, t)}
            for t in range(phi.horizon + 1)
        ]
        assert whole.met_at == phi.automaton().accepted_at(word)


@examples(150)
@given(formulas(), seeds)
def test_a_short_trace_is_explained_as_a_monitor_sees_it(phi, rng):
    trace = noise(rng, int(rng.integers(phi.horizon + 1)))
    explanation = phi.explain(trace)
    verdict = reference.verdict(phi, trace, len(trace["A"]))
    assert explanation.satisfied == explanation.parts[0].satisfied == verdict
    assert ("too soon to tell" in explanation.sentence) == (verdict is None)
    assert len(explanation.sentence) < 400


@pytest.mark.parametrize(
    ("text", "word", "sentence"),
    [
        ("[H^3 A]^[0,7]", "A - A A A - A A", "`A` held for 3 of 4 samples, from 2 to 4."),
        (
            "[H^2 A]^[0,3]",
            "- - A A A",
            "`A` held for 2 of 3 samples, from 2 to 3, when time ran out.",
        ),
        ("[H^1 A]^[1,3]", "A - - -", "`A` never held from sample 1 to 3."),
        ("A * H^1 B", "A - B", "In stage 2 of 2, `B` was false at sample 1."),
        ("H^1 A & ![B]^[0,2]", "A AB -", "`[B]^[0,2]` was met at sample 1, and must not be."),
        (
            "H^2 A | H^2 B",
            "AB B -",
            "No alternative was met, and at best `B` held for 2 of 3 samples, from 0 to 1.",
        ),
        ("[H^1 A * H^1 B]^[0,7]", "A A - A A B - -", "`B` held for 1 of 2 samples, at 5."),
        (
            "[A * [B]^[0,2]]^[0,4]",
            "- - - A B",
            "`[B]^[0,2]` started at sample 4 and lasts until 6, past the deadline at 4.",
        ),
        (
            "([A]^[0,2] then [A]^[0,5] then A) while !B",
            "- A - B A A",
            "`B` was entered at sample 3, during stage 2.",
        ),
        (
            "[A]^[0,2] then ([A]^[0,5] while (!B & true))",
            "A - B A",
            "In stage 2 of 2, `B` was entered at sample 2.",
        ),
        (
            "([A]^[0,1] then [A]^[0,5]) while !B",
            "- - - B",
            "In stage 1 of 2, `A` never held from sample 0 to 1.",
        ),
        ("([A]^[0,2] then A) while !B", "- A A B", "The 2 stages were met at samples 1 and 2."),
        ("[A until B]^[0,5]", "A A - B", "`A` stopped holding at sample 2, before `B`."),
        ("[A until B]^[0,2]", "A A - B", "`B` never held from sample 0 to 2."),
        ("A -> [B]^[0,1]", "A - B", "`A` held at sample 0, but `B` never held from sample 0 to 1."),
        (
            "always[1,3] [A]^[0,1]",
            "- A - - A",
            "Counting from sample 2, `A` never held from sample 2 to 3.",
        ),
        ("always !A", "- - A -", "`!A` was false at sample 2."),
        (
            "always (A -> [B]^[0,2])",
            "A B A -",
            "`always (A -> [B]^[0,2])` was never violated in 4 samples, though the starts from "
            "sample 2 on were still open.",
        ),
        ("[A]^[0,2] * [B]^[0,2]", "- A - - B -", "The 2 stages were met at samples 1 and 4."),
        (
            "[A]^[0,2] * [B]^[0,2]",
            "- A - -",
            "The trace ends after 4 samples, too soon to tell: stage 2 of 2 is still open.",
        ),
    ],
)
def test_sentences(text, word, sentence):
    assert twtl.parse(text).explain(as_trace(word.split())).sentence == sentence


def flight():
    phi = twtl.parse(
        "[z > 1]^[0,4] * [H^3 hover]^[0,5] * (z < 1)",
        "eager",
        definitions={"hover": "z > 2 & `$v` < 1"},
    )
    z = np.array([0, 0.5, 1.5, 2.5, 2.5, 2.5, 1.8, 2.5, 2.5, 2.5, 0, 0])
    return phi.explain({"z": z, "$v": np.zeros(12)})


def test_stages_and_names():
    explanation = flight()
    assert explanation.sentence == "In stage 2 of 3, `hover` held for 3 of 4 samples, from 3 to 5."
    climb, hover, land = explanation.stages
    assert (climb.satisfied, climb.met_at) == (True, 2)
    assert (hover.start, hover.satisfied, hover.decided_by, hover.decided_at) == (
        3,
        False,
        "z > 2",
        6,
    )
    assert math.isclose(hover.robustness, -0.2)
    assert (land.text, land.start) == ("z < 1", None)
    assert str(explanation).splitlines()[-1].split() == ["z", "<", "1", "not", "reached"]


def test_the_plot_marks_the_deciding_sample_and_the_windows(tmp_path):
    figure = flight().plot()
    figure.savefig(tmp_path / "why.png")
    z, v, timeline = figure.axes
    (ring,) = [line for line in z.lines if line.get_label() == "decided the whole"]
    assert ring.get_xydata().tolist() == [[6, 1.8]]
    assert [(bar.get_x(), bar.get_width()) for bar in timeline.patches] == [
        (-0.5, 5),
        (2.5, 6),
        (2.5, 4),
    ]
    assert not any(text.get_parse_math() for text in [v.yaxis.label, *timeline.get_yticklabels()])


def test_a_batch_is_refused():
    with pytest.raises(twtl.TwtlError, match="one trace"):
        twtl.parse("A").explain({"A": np.ones((2, 3))})


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("[H^2 A]^[0,6] * !B", r"\left[H^{2}\,A\right]^{[0,6]} \cdot \lnot B"),
        (
            "abs(x1 - 2) / (y + 1) <= 1e-7",
            r"\frac{\left|x_{1} - 2\right|}{y + 1} \le 1 \times 10^{-7}",
        ),
        (
            "always (norm(v) ^ 2 > 1 -> [A until prev(B)]^[0,1])",
            r"\mathrm{always}\,\left({\left(\left\|v\right\|\right)}^{2} \gt 1 \rightarrow "
            r"\left[A\;\mathrm{until}\;\mathrm{prev}(B)\right]^{[0,1]}\right)",
        ),
        ("x - (y - 1) > -y", r"x - \left(y - 1\right) \gt -y"),
        (r"`a_b$\x{<` | true", r"\mathrm{a\_b\$\backslash x\{\lt } \lor \top"),
    ],
)
def test_mathematics(text, latex):
    assert twtl.parse(text)._repr_latex_() == f"${latex}$"


@examples(25)
@given(formulas(max_depth=2, prev=True) | formulas(max_depth=1, endless=True))
def test_mathematics_is_well_formed(phi):
    latex = phi._repr_latex_()
    # Matplotlib's TeX parser knows these under other names.
    names = {"lt ": "<", "gt ": ">", "le ": r"\leq ", "ge ": r"\geq ", "ne ": r"\neq "}
    names |= {"land": r"\wedge", "lor": r"\vee", "lnot": r"\neg"}
    for name, other in names.items():
        latex = latex.replace("\\" + name, other)
    assert MathTextParser("path").parse(latex).width > 0
