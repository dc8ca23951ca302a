"""Fuzz the parser: `python tests/twtl/fuzz_parser.py SECONDS`. A stray exception ends it."""

import random
import re
import sys
import time

import twtl

SEEDS = [
    "[H^10 x > 0.5 && abs(y) <= 2*z]^[0,100] * ([H^2 !A]^[1,5] | H^3 near) . true",
    "!(min(a, b, -.1) / sqrt(c) != 1e-3) & [[H^0.5s `a b`]^[0,1s] * task]^[200ms, 4s] // why",
    "H^3 (A | ~B) · H^1x1>=1 ∧ x1<2",
    "A * (x > 1)",
]
PIECES = [*re.findall(r"H\^\d+|\w+|\S", " ".join(SEEDS)), "\n", " ", "1e999", "9" * 400, "H^", "\0"]
DEFINITIONS = {"near": twtl.parse("x < 1"), "task": twtl.parse("H^2 A")}


def mutants(seed):
    rng = random.Random(seed)
    while True:
        pieces = re.findall(r"H\^\d+|\w+|.", rng.choice(SEEDS))
        for _ in range(rng.choice([1, 1, 2, 3, 8])):
            start = rng.randrange(len(pieces) + 1)
            span = slice(start, start + rng.choice([0, 1, 1, 2, 9]))
            pieces[span] = rng.choice(
                [
                    [],
                    rng.choices(PIECES, k=rng.randint(1, 3)),
                    [chr(rng.randrange(rng.choice([128, 0x3000, 0x110000])))],
                    pieces[span] * rng.choice([2, 3, 120]),
                    ["(", *pieces[span], ")"],
                ]
            )
        yield "".join(pieces)


def check(text):
    """Whether `text` is a formula, which then has to print and parse back."""
    try:
        phi = twtl.parse(text, definitions=DEFINITIONS, period=0.1)
    except twtl.TwtlError:
        return False
    assert twtl.parse(str(phi)) == phi, text
    return True


if __name__ == "__main__":
    end, tried, accepted = time.process_time() + float(sys.argv[1]), 0, 0
    for mutant in mutants(seed=time.time()):
        tried, accepted = tried + 1, accepted + check(mutant)
        if time.process_time() > end:
            break
    print(f"{tried:,} texts, of which {accepted:,} were formulas and the rest were refused")
