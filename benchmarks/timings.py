"""Every feature through each of its interfaces, as a fresh process, on a small and a large input.

    python benchmarks/timings.py [WORD...]

Only the rows that hold one of the words are run. Nothing else
may run on the machine. It needs Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    command: str
    """For the shell. {n} is the size, $OUT a new name, and `job F` calls F of timed_jobs.py."""
    sizes: tuple[int, ...] = (1,)
    unit: str = ""
    needs: str = ""
    """An untimed command that makes its input."""
    cold: bool = False
    """Also run the small size with no compiled kernels."""


def check(name, file, before="", cold=False):
    """The deadline is the log's length, and the verdict comes at its end."""
    formula = "'[H^20 z > 0.5]^[0,{n}] | [H^5 speed < -2]^[0,99]'"
    command = f"{before} twtl check {formula} {file} || test $? -ne 2"
    return Row(f"`twtl check`, {name}", command, (1000, 1_000_000), "rows", "job log {n}", cold)


def python(name, job, sizes, unit, **more):
    return Row(f"`{name}`", f"job {job} {{n}}", sizes, unit, **more)


def soccer(command, arguments, needs, cold=False):
    line = f"soccer {command} {arguments}"
    return Row(f"`soccer {command}`", line, (9, 90), "minutes of play", needs, cold)


TRAIN = "appo-train swing.toml --out $OUT"
RUN = "test -e run || appo-train swing.toml --steps 50000 --out run"
RECORD = "appo-record swing.toml --policy run --episodes {n}"
SHOWN = f"{RUN}; {RECORD} shown{{n}}.npz; job task {{n}}"
MATCH = "job match {n}"
GAMES = MATCH + "; soccer import match{n}.csv --rate 25 --to games{n}"
MODEL = GAMES + "; test -e model || soccer fit games{n} model --epochs 1"
COMMANDS = ("twtl", "appo-train", "appo-compare", "appo-evaluate", "appo-export", "appo-record")

ROWS = [
    *(Row(f"`{command} --help`", f"{command} --help") for command in (*COMMANDS, "soccer")),
    check("CSV", "log{n}.csv", cold=True),
    check("Parquet", "log{n}.parquet"),
    check("a pipe", "-", before="cat log{n}.csv |"),
    check("explained and plotted", "log{n}.csv --explain --plot why.png"),
    python("robustness_signal", "every_start", (1000, 10_000_000), "samples", cold=True),
    python("satisfied", "satisfied", (100, 40_000), "traces"),
    python("mean_robustness", "mean_robustness", (100, 40_000), "traces"),
    python("monitor()", "monitor", (1000, 1_000_000), "samples", cold=True),
    python("monitor(streams)", "batch_monitor", (10, 10_000), "streams"),
    python("Progress", "progress", (10, 10_000), "streams"),
    python("lateness", "lateness", (100, 40_000), "traces"),
    python("learn_deadlines", "learn_deadlines", (40, 4000), "traces"),
    python("automaton", "automaton", (100, 10_000), "steps of deadline"),
    python("plan", "plan", (1000, 100_000), "cells", cold=True),
    python("verify", "verify", (1000, 100_000), "cells"),
    python("strategies.satisfying", "strategies", (30, 3000), "steps of deadline"),
    Row("`appo-train --check`", "appo-train swing.toml --check"),
    Row("`appo-train`", TRAIN + " --steps {n}", (50_000, 5_000_000), "steps", cold=True),
    python("appo.train", "train", (5000, 50_000), "steps"),
    Row("`appo-record`", RECORD + " $OUT.npz", (10, 500), "episodes", RUN),
    Row(
        "`appo-train`, demonstrations and the LSTM",
        "appo-train shown{n}.toml --steps 20000 --predictor lstm --out $OUT",
        *((10, 500), "episodes", SHOWN),
    ),
    Row("`appo-evaluate`", "appo-evaluate run --episodes {n}", (20, 2000), "episodes", RUN),
    Row("`appo-evaluate --video`", "appo-evaluate run --episodes 1 --video $OUT.gif", needs=RUN),
    Row("`appo-export`, ONNX", "appo-export run $OUT.onnx", needs=RUN),
    Row("`appo-export`, `torch.export`", "appo-export run $OUT.pt2", needs=RUN),
    Row(
        "`appo-compare`, two methods",
        "appo-compare swing.toml --methods appo ppo --steps 5000 --seeds $(seq {n}) --out $OUT",
        *((2, 20), "seeds"),
    ),
    python("Agent", "agent", (500, 50_000), "steps", needs=RUN),
    python("TaskWrapper", "wrapper", (500, 50_000), "steps", cold=True),
    python("VectorTaskWrapper", "vector_wrapper", (4, 320), "environments"),
    Row("`soccer record`", "soccer record academy $OUT --steps {n}", (400, 4000), "steps"),
    soccer("draw", "match{n}.csv --rate 25 --out $OUT.gif", MATCH, cold=True),
    soccer("import", "match{n}.csv --rate 25 --to $OUT", MATCH),
    soccer("fit", "games{n} $OUT --epochs 1", GAMES),
    soccer("score", "model games{n}", MODEL),
]


def run(command, size, folder, **variables):
    """Seconds, and the peak memory in MB of the largest process."""
    jobs = Path(__file__).resolve().with_name("timed_jobs.py")
    script = f'job() {{ python "{jobs}" "$@"; }}; {command.replace("{n}", str(size))}'
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables["OUT"] = f"out{time.time_ns()}"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", **variables}
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise SystemExit(f"{script} failed:\n{output.read().decode()[-2000:]}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def cells(row, folder):
    for size in row.sizes:
        run(row.needs, size, folder)
    small, *large = row.sizes
    # The first run fills the caches of compiled kernels and of files.
    run(row.command, small, folder)
    results = [run(row.command, size, folder) for size in row.sizes]
    cold = ""
    if row.cold:
        with tempfile.TemporaryDirectory() as empty:
            cold = f"{run(row.command, small, folder, NUMBA_CACHE_DIR=empty)[0]:.1f}"
    sizes = f"{small:,} / {large[0]:,} {row.unit}" if large else ""
    seconds, megabytes = zip(*results, strict=True)
    return (
        sizes,
        cold,
        " / ".join(f"{s:.1f}" for s in seconds),
        " / ".join(f"{m:,.0f}" for m in megabytes),
    )


def main(words):
    print("| Feature | Small / large | Cold, s | Seconds | Peak MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        run("job task 0", 0, folder)
        for row in ROWS:
            if not words or any(word in row.name for word in words):
                print(f"| {row.name} | {' | '.join(cells(row, folder))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
