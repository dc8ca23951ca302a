"""`twtl check FORMULA FILE`."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from twtl._check.logs import check_log
from twtl._check.report import LogReport
from twtl._errors import TwtlError
from twtl._limits import MAX_CHARACTERS
from twtl._syntax.tree import SEMANTICS
from twtl._tables.cells import Words
from twtl._tables.clock import SECONDS
from twtl._tables.stamps import DATE_ORDERS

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
        epilog="exit code: 0 satisfied, 1 violated, 2 error, 3 too short, or a gap matters",
    )
    add = check.add_argument
    add("formula", metavar="FORMULA", help="such as '[H^10 x > 0.5]^[0,100]', or @PATH of a file")
    add("file", metavar="FILE", help="CSV, TSV, Parquet or NPZ, or - for standard input")
    add("--semantics", choices=SEMANTICS, help="the reading (default: window)")
    add("--json", action="store_true", help="print one line of JSON")
    add("--explain", action="store_true", help="show every sub-formula")
    add("--plot", metavar="PATH", type=Path, help="draw the explanation in a .png, .svg or .pdf")
    add("--define", metavar="NAME=FORMULA", action="append", default=[], help="name a part")
    add("--period", metavar="SECONDS", type=float, help="the length of a step, as in H^3")
    clock = check.add_mutually_exclusive_group().add_argument
    clock("--time", metavar="COLUMN", help="the log's clock, where that is not plain")
    clock("--no-clock", dest="time", action="store_const", const=False, help="count rows instead")
    add("--time-unit", choices=SECONDS, help="what the clock counts, where that is not plain")
    add("--dates", choices=DATE_ORDERS, help="the order of day, month and year, as in 01/02/2024")
    add(
        "--hold",
        action="store_true",
        help="a value stands until the next, over gaps and empty cells",
    )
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
    same = (
        "period",
        "time",
        "time_unit",
        "dates",
        "hold",
        "decimal",
        "always",
        "allow_infeasible",
        "to_end",
    )
    report = check_log(
        _formula_text(options.formula),
        sys.stdin.buffer if options.file == "-" else options.file,
        options.semantics,
        definitions=_definitions(options.define),
        words=_words(options.words),
        **{name: getattr(options, name) for name in same},
    )
    if options.plot:
        _save_plot(report, options.plot)
    print((report.json if options.json else report.text)(parts=options.explain), flush=True)
    return EXIT_CODES[report.satisfied]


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
    return words


def _save_plot(report: LogReport, path: Path) -> None:
    if path.suffix.casefold() not in (".png", ".svg", ".pdf"):
        raise TwtlError(f"--plot takes a path that ends in .png, .svg or .pdf, not {str(path)!r}")
    os.environ.setdefault("MPLBACKEND", "agg")
    report.explanation.plot().savefig(path, dpi=130)
