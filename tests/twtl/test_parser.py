import re

import pytest
from cases import examples, shared_file
from fuzz_parser import check, mutants
from hypothesis import given
from hypothesis import strategies as st

import twtl
from twtl.strategies import formulas


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("H^3x2<3", "H^3 (x2 < 3)"),
        ("H^3s>1", "H^3 (s > 1)"),
        ("H ^ 3 Home", "H^3 (Home)"),
        ("x1>-.1", "x1 > -0.1"),
        ("x<3 .H^5 A", "(x < 3) * (H^5 A)"),
        ("x<3.H^5 A", "(x < 3) * (H^5 A)"),
        ("A · B . C", "(A * B) * C"),
        ("¬A ∧ ~B \u2228 True && C || D", "((!A) & (!B)) | (true & C) | D"),
        ("A // then\n * B // done", "A * B"),
        ("x > 2 * y", "x > (2 * y)"),
        ("a * b * x > 1", "((a * b) * x) > 1"),
        ("x > 1 * H^2 B", "(x > 1) . (H^2 B)"),
        ("x > 1 * !B", "(x > 1) . (!B)"),
        ("x > 1 * (y > 2)", "(x > 1) . (y > 2)"),
        ("(x > 1) * y > 2", "(x > 1) . (y > 2)"),
        ("x > 1 * (A | B) * true", "(x > 1) . (A | B) . true"),
        ("(A * B) * (x > 1)", "A . B . (x > 1)"),
        ("H^10 s>1 && s<8", "H^10 (s > 1 & s < 8)"),
        ("H^1 x>1 | !y>1 & z>1 & H^2 B", "(H^1 (x > 1 | (!(y > 1) & z > 1))) & (H^2 B)"),
        ("H^3 x>1 & x<2 . H^5 y>1 & y<2", "(H^3 (x > 1 & x < 2)) * (H^5 (y > 1 & y < 2))"),
        ("!H^3 !A & [B]^[0,1]", "(!(H^3 (!A))) & ([B]^[0,1])"),
        ("H^3 A & (H^0 B)", "(H^3 A) & (H^0 B)"),
        ("A & B -> C | !A", "!(A & B) | C | !A"),
        ("H^2 A -> [B]^[0,1]", "!(H^2 A) | [B]^[0,1]"),
        ("always[1,3] H^2 A", "![!H^2 A]^[1,5]"),
        ("always[1,3] (A) & B", "(![!A]^[1,3]) & B"),
        ("always !A & always B", "(always (!A)) & (always B)"),
        ("always [A]^[0,2]", "always ([A]^[0,2])"),
        ("[A & B until C | A]^[0,2]", "[(A & B) until (C | A)]^[0,2]"),
        ("H^2 A while !B while C", "((H^2 A) while (!B)) while C"),
        ("then & while | until -> always", "`then` & `while` | `until` -> `always`"),
        ("always while while", "`always` while `while`"),
        ("always always", "always `always`"),
        ("always[0] > 1", "`always`[0] > 1"),
        ("always - x > 0", "`always` - x > 0"),
        ("-x ^ 2 * y > 2 ^ -x", "((-(x ^ 2)) * y) > (2 ^ (-x))"),
        ("prev(x + prev(y)) > 1", "prev(x) + prev(prev(y)) > 1"),
        ("prev(A & x > 1) * B", "(prev(A) & prev(x) > 1) . B"),
        ("norm(goal[1]) > 1", "abs(goal[ 1 ]) > 1"),
        ("gear == 'low'", 'gear == "low"'),
        ("min > 1e-3 & truest", "(`min` > 0.001) & `truest`"),
    ],
)
def test_reads_as_meant(text, meaning):
    assert twtl.parse(text) == twtl.parse(meaning)


def test_what_differs_is_not_equal():
    texts = ["A * B * C", "A * (B * C)", "A & B | C", "A & (B | C)", "true", "`true`", "x > 1 * y"]
    assert len({*map(twtl.parse, texts), twtl.parse("true", "eager")}) == len(texts) + 1


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", 1, "empty"),
        ("// nothing", 1, "empty"),
        ("H^1 A H^1 B", 7, "join formulas with"),
        ("H^3 A & B", 7, "H^3 (A & B)\n  or\n    (H^3 A) & B"),
        ("H^3 x > 1 & B", 11, "how much this hold takes"),
        ("A * B | C", 7, "(A * B) | C\n  or\n    A * (B | C)"),
        ("0 < x < 1", 7, "cannot be chained"),
        ("x > 1 * y > 2", 11, "x > a then y > b"),
        ("x + 1", 1, "x + 1 > 0"),
        ("(A | B) + 1 > 0", 1, "true or false"),
        ("H^2 H^3 A", 5, "another hold"),
        ("H^2 [A]^[0,1]", 1, "no other hold, window"),
        ("H^-1 A", 2, "H^d s"),
        ("H^2.5 A", 1, "whole number"),
        ("[A]^[1]", 5, "[f]^[a,b]"),
        ("[A]", 4, "[f]^[a,b]"),
        ("[A]^[3,1]", 1, "0 <= a <= b"),
        ("[A]^[-1,1]", 6, "0 <= a <= b"),
        ("B * [H^3 A]^[2,4]", 5, "smallest deadline that would do is 5"),
        ("(A & B", 1, "never closed"),
        ("(A]", 3, "closes no bracket"),
        ("A &", 4, "end of the formula"),
        ("x = 1", 3, "=="),
        ("F(A)", 1, "F is written [f]^[a,b]"),
        ("abs(x, y) > 1", 1, "one argument"),
        ("A ^ B", 1, "Conjunction is written &"),
        ("x ^ 2 ^ 3 > 1", 1, "(x ^ 2) ^ 3 or x ^ (2 ^ 3)"),
        ("G[0,5](A)", 2, "always[a,b] f"),
        ("A U B", 3, "[s until f]^[a,b]"),
        ("never A", 7, "always !A"),
        ("x ** 2 > 1", 4, "x ^ 2"),
        ("G(A)", 1, "G is written always f"),
        ("A -> B -> C", 8, "(A -> B) -> C\n  or\n    A -> (B -> C)"),
        ("A -> B & C -> A", 12, "(A -> B & C) -> A\n  or\n    A -> (B & C -> A)"),
        ("A -> B then C", 8, "(A -> B) then C\n  or\n    A -> (B then C)"),
        ("A then B while C", 10, "(A then B) while C\n  or\n    A then (B while C)"),
        ("A while B & C", 11, "(A while B) & C\n  or\n    A while (B & C)"),
        ("H^2 x > 1 -> y > 1", 11, "how much this hold takes"),
        ("always !A & [B]^[0,1]", 11, "always (!A & [B]^[0,1])\n  or\n    (always !A) & [B]"),
        ("always A -> B", 10, "Write always (A -> B)"),
        ("always[0,2] A | B", 15, "always[0,2] (A | B)\n  or\n    (always[0,2] A) | B"),
        ("!always A", 1, "only at the top"),
        ("[always A]^[0,2]", 1, "only at the top"),
        ("A | always B", 1, "only at the top"),
        ("always[3,1] A", 1, "0 <= a <= b"),
        ("A until B", 3, "[s until f]^[a,b]"),
        ("[H^1 A until B]^[0,3]", 1, "before `until` come propositions"),
        ("A while H^1 B", 1, "after `while` come propositions"),
        ("prev(H^1 A)", 1, "prev takes arithmetic"),
        ('x < "low"', 1, "by == or !="),
        ('x + "low" > 1', 1, "a word is no number"),
        ('x == ""', 6, "not empty"),
        ('"low"', 1, "is a word where a formula"),
        ("norm(abs(x)) > 1", 1, "abs(x) or norm(x, y)"),
        ("atan2(x) > 1", 1, "takes two"),
        ("x > 1e999", 5, "too large"),
        ("H^2s A", 1, "period"),
    ],
)
def test_refusals_point_at_the_place(text, column, message):
    with pytest.raises(twtl.TwtlError, match=f"^column {column}: (?s:.*){re.escape(message)}") as e:
        twtl.parse(text)
    assert str(e.value).endswith(f"\n  {text}\n  {' ' * (column - 1)}^")


def test_a_refusal_names_the_line():
    with pytest.raises(twtl.TwtlError, match=r"^line 2, column 3: .*\n  B \$\n    \^$"):
        twtl.parse("A *\nB $\n* C")


@examples(300)
@given(st.data(), st.booleans())
def test_printing_and_parsing_are_inverse(data, endless):
    propositions, signals = (
        ("A", "H", "s", "true", "a b", "then"),
        ("x", "e5", "abs", "always", "é/ü"),
    )
    phi = data.draw(
        formulas(propositions=propositions, signals=signals, prev=True, endless=endless)
    )
    assert str(twtl.parse(str(phi), phi.semantics)) == str(phi)
    assert twtl.parse(str(phi), phi.semantics) == phi


def test_damaged_text_gives_a_formula_or_a_refusal():
    accepted = [check(text) for text, _ in zip(mutants(seed=0), range(4000), strict=False)]
    assert 100 < sum(accepted) < 3900


def test_formulas_that_people_typed():
    lines = shared_file("formulas.tsv").read_text().splitlines()
    refused = {}
    for number, line in enumerate(lines[1:], 2):
        text = line.split("\t")[0]
        try:
            phi = twtl.parse(text, allow_infeasible=True)
        except twtl.TwtlError as error:
            refused[number] = str(error)
        else:
            assert twtl.parse(str(phi), allow_infeasible=True) == phi
            assert set(phi.signals) == set(
                re.findall(r"[A-Za-z]\w*", re.sub(r"H\^\d+", " ", text))
            ) - {"true", "True", "False"}
    assert list(refused) == [31, 121, 130, 134, 137, 138, 139]
    assert "needs brackets" in refused[31]


def test_definitions_use_each_other_in_any_order():
    definitions = {"visit": "[H^2 near]^[0,5]", "near": "low & x < 2", "low": twtl.parse("y < 1")}
    phi = twtl.parse("visit * !low", definitions=definitions)
    assert phi == twtl.parse("[H^2 (y < 1 & x < 2)]^[0,5] * !(y < 1)") == twtl.parse(str(phi))
    assert [part.name for part in (phi.tree.parts[0], phi.tree.parts[1].body)] == ["visit", "low"]


@pytest.mark.parametrize(
    ("text", "definitions", "message"),
    [
        ("a", {"a": "b", "b": "!a"}, "uses itself"),
        ("x", {"x": "x > 1"}, "x -> x"),
        ("a", {"a": "x >"}, "in the definition of 'a', column 4"),
        ("a + 1 > 0", {"a": "x > 1"}, "a is true or false"),
        ("x > 1 * a", {"a": "y > 1"}, "a is true or false"),
        ("H^2 a & x > 0", {"a": "y > 1"}, "how much this hold takes"),
        ("H^2 a", {"a": "H^1 A"}, "no other hold"),
        ("a", {"a": 3}, "not the text of a formula"),
        ("a", {"a": twtl.parse("A * B", "eager")}, "one reading"),
    ],
)
def test_bad_definitions(text, definitions, message):
    with pytest.raises(twtl.TwtlError, match=message):
        twtl.parse(text, definitions=definitions)


def test_seconds():
    phi = twtl.parse("[H^0.3s x > 0]^[200ms, 1.5 s] * H^2 A", period=0.1)
    assert phi == twtl.parse("[H^3 x > 0]^[2,15] * H^2 A")
    assert twtl.parse("H^3600s A", period=1 / 30).horizon == 108_000
    with pytest.raises(twtl.TwtlError, match=r"0\.2s or 0\.3s would do"):
        twtl.parse("H^0.25s A", period=0.1)
    with pytest.raises(twtl.TwtlError, match="unknown unit 'days'"):
        twtl.parse("[A]^[0,2days]", period=0.1)
    with pytest.raises(twtl.TwtlError, match="above 0"):
        twtl.parse("A", period=0)


def test_bad_arguments():
    with pytest.raises(twtl.TwtlError, match="Did you mean 'eager'"):
        twtl.parse("A", "Eagre")
    with pytest.raises(twtl.TwtlError, match="not as bytes"):
        twtl.parse(b"A")
