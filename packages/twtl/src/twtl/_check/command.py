"""`twtl check FORMULA FILE`."""

import argparse
import io
import math
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from twtl._builder import within
from twtl._check.report import Report
from twtl._errors import TwtlError
from twtl._formula import Formula, parse
from twtl._limits import MAX_CHARACTERS
from twtl._robustness.trace import Array
from twtl._syntax.tree import SEMANTICS
from twtl._tables.cells import Words, fold
from twtl._tables.delimited import DelimitedTable
from twtl._tables.files import read_table

EXIT_CODES = {True: 0, False: 1, None: 3}
ERROR = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    options = _parser().parse_args(argv)
    try:
        return _check(options)
    except (TwtlError, OSError) as error:
        print(f"twtl: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code for a crash would read as "violated".
        traceback.print_exc()
    return ERROR


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="twtl", description="Time Window Temporal Logic.")
    check = parser.add_subparsers(dest="command", required=True).add_parser(
        "check",
        help="check a trace against a formula",
        description="Check a trace against a formula, from its first sample.",
        epilog="exit code: 0 satisfied, 1 violated, 2 error, 3 trace too short to tell",
    )
    add = check.add_argument
    add("formula", metavar="FORMULA", help="such as '[H^10 x > 0.5]^[0,100]', or @PATH of a file")
    add("file", metavar="FILE", help="CSV, TSV, Parquet or NPZ, or - for standard input")
    add("--semantics", choices=SEMANTICS, default="window", help="the reading (default: window)")
    add("--json", action="store_true", help="print one line of JSON")
    add("--explain", action="store_true", help="show every sub-formula")
    add("--plot", metavar="PATH", type=Path, help="draw the explanation in a .png, .svg or .pdf")
    add("--define", metavar="NAME=FORMULA", action="append", default=[], help="name a part")
    add("--period", metavar="SECONDS", type=float, help="between samples, for durations like 2s")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where 1,234 is ambiguous")
    add(
        "--words",
        metavar="COLUMN=TRUE/FALSE",
        action="append",
        default=[],
        help="door=open/shut",
    )
    add("--always", action="store_true", help="check from every row, and not only from the first")
    add("--allow-infeasible", action="store_true", help="keep a window too tight for its body")
    add("--to-end", action="store_true", help="read a pipe to its end, past the verdict")
    return parser


def _check(options: argparse.Namespace) -> int:
    formula = parse(
        _formula_text(options.formula),
        options.semantics,
        definitions=_definitions(options.define),
        period=options.period,
        allow_infeasible=options.allow_infeasible,
    )
    words, wanted = _words(options.words), formula.signals or None
    if options.file == "-":
        table = DelimitedTable(
            cast(io.BufferedReader, sys.stdin.buffer), wanted, options.decimal, words
        )
        whole = options.to_end or options.always or not wanted
        if whole or (sys.stdin.buffer.seekable() and not sys.stdin.buffer.isatty()):
            trace, ended = table.arrays(options.period), True
        else:
            trace, ended = _until_settled(formula, table)
    else:
        given = {"decimal": options.decimal, "words": words, "period": options.period}
        trace, ended = read_table(options.file, wanted, **given), True
    if not trace:
        raise TwtlError("the table has no column of numbers or truth values")
    for name, column in trace.items():
        if column.ndim != 1:
            raise TwtlError(
                f"signal {name!r} has shape {column.shape}, and the command checks one trace, of "
                "shape (T,). In Python, formula.satisfied takes a batch"
            )
    if options.always and (last := len(column) - 1) > formula.horizon:
        formula = ~within(~formula, 0, last)
    report = Report.of(formula, trace, ended=ended)
    if options.plot:
        _save_plot(report, options.plot)
    print((report.json if options.json else report.text)(parts=options.explain), flush=True)
    return EXIT_CODES[report.explanation.satisfied]


def _formula_text(argument: str) -> str:
    """The argument itself, or the text of the file that it names."""
    # A bare name is a proposition, even if some file has that name.
    names_file = not argument.isidentifier() and os.path.isfile(argument)  # noqa: PTH113
    if not (names_file or argument.startswith("@") or argument.endswith(".twtl")):
        return argument
    with Path(argument.removeprefix("@")).open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_CHARACTERS + 1)


def _definitions(arguments: Sequence[str]) -> dict[str, str]:
    definitions = {}
    for argument in arguments:
        name, equals, text = (piece.strip() for piece in argument.partition("="))
        if not equals:
            raise TwtlError(f"--define takes NAME=FORMULA, such as 'high=z > 2', not {argument!r}")
        if name in definitions:
            raise TwtlError(f"{name!r} is defined twice")
        definitions[name] = text
    return definitions


def _words(arguments: Sequence[str]) -> Words:
    words = {}
    for argument in arguments:
        if not (parts := re.fullmatch(r"(.+)=([^/]+)/([^/]+)", argument)):
            raise TwtlError(
                f"--words takes COLUMN=TRUE/FALSE, such as door=open/shut: {argument!r}"
            )
        name, true, false = map(str.strip, parts.groups())
        words[name] = {true: True, false: False}
    return fold(words)


def _until_settled(formula: Formula, table: DelimitedTable) -> tuple[dict[str, Array], bool]:
    """The rows of a live stream up to the verdict, and whether that was all of them."""
    monitor = formula.monitor()
    columns: dict[str, list[float | bool]] = {name: [] for name in formula.signals}
    for line, sample in table.samples():
        for name, value in sample.items():
            if math.isnan(value):
                raise TwtlError(f"line {line}: signal {name!r} is NaN or missing")
            columns[name].append(value)
        if monitor.update(sample).verdict is not None:
            break
    trace = {name: np.array(values) for name, values in columns.items()}
    return trace, monitor.state.verdict is None


def _save_plot(report: Report, path: Path) -> None:
    if path.suffix.casefold() not in (".png", ".svg", ".pdf"):
        raise TwtlError(f"--plot takes a path that ends in .png, .svg or .pdf, not {str(path)!r}")
    os.environ.setdefault("MPLBACKEND", "agg")
    report.explanation.plot().savefig(path, dpi=130)
