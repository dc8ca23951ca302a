"""Time twtl beside sentil, rtamt and plain NumPy, and on shapes that no peer can state.

    python benchmarks/monitors.py [peers] [scaling] [shapes] [learner] [startup] [cores]

Each comparison first checks that the values agree. Every tool starts from NumPy arrays (online:
from a dict a sample) and ends with its result in hand, so conversions count, and parsing does not.
A figure is the least CPU time of several rounds, in which the tools take turns.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import twtl

RNG = np.random.default_rng(0)
SIZES = ((10, 100), (100, 1000))


def race(*runs, rounds=7, clock=time.process_time):
    """The least seconds that each function takes. A round of a quick one repeats it."""
    best, repeats = [np.inf] * len(runs), [1] * len(runs)
    for turn in range(rounds):
        for index, run in enumerate(runs):
            if 1 < best[index] < np.inf and turn > 1:  # the first turn may compile
                continue
            start = clock()
            for _ in range(repeats[index]):
                run()
            best[index] = min(best[index], (clock() - start) / repeats[index])
            repeats[index] = max(1, min(2000, int(0.02 / best[index])))
    return best


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def noise(*shape):
    return RNG.random(shape)


def smooth(*shape):
    """A slow random wave, whose long rises and falls are the opposite of noise."""
    return 0.5 + 0.5 * np.sin(np.cumsum(RNG.normal(0.02, 0.02, shape), axis=-1))


def doubling(x, width, pick):
    """The sliding extremum along the last axis, by doubling the window."""
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        x, covered = pick(x[..., :-step], x[..., step:]), covered + step
    return x


class Task:
    """`[H^hold x > 0.5]^[0,horizon]` in each tool."""

    def __init__(self, hold, horizon):
        import rtamt
        import sentil

        self.hold, self.horizon = hold, horizon
        self.phi = twtl.parse(f"[H^{hold} x > 0.5]^[0,{horizon}]")
        stl = f"eventually[0,{horizon - hold}](always[0,{hold}](x > 0.5))"
        self.sentil, self.sentil_formula = sentil, sentil.Formula.parse(stl)
        self.rtamt = rtamt.StlDiscreteTimeOfflineSpecification()
        self.rtamt.declare_var("x", "float")
        self.rtamt.spec = stl
        self.rtamt.parse()

    def sentil_trace(self, x):
        trace = self.sentil.Trace.indexed(len(x))
        trace.add_signal("x", x)
        return trace

    def rtamt_signal(self, x):
        pairs = self.rtamt.evaluate({"time": list(range(len(x))), "x": x.tolist()})
        return np.array([value for _, value in pairs[: len(x) - self.horizon]])

    def every_start(self):
        def numpy(x):
            held = doubling(x - 0.5, self.hold + 1, np.minimum)
            return doubling(held, self.horizon - self.hold + 1, np.maximum)

        def sentil(x):
            return self.sentil_formula.robustness_signal(self.sentil_trace(x))[: -self.horizon]

        return lambda x: self.phi.robustness_signal({"x": x}), numpy, sentil, self.rtamt_signal

    def batch(self):
        return (
            lambda x: self.phi.robustness({"x": x}),
            lambda x: doubling(x - 0.5, self.hold + 1, np.minimum).max(axis=1),
            lambda x: np.array([self.sentil_formula.robustness(self.sentil_trace(r)) for r in x]),
            lambda x: np.array([self.rtamt_signal(r)[0] for r in x]),
        )

    def online(self, streams):
        """Whole tasks, sample by sample: the columns of x, (horizon + 1, streams), in turn."""
        ours = self.phi.monitor(streams if streams > 1 else None)
        theirs = [self.sentil.OnlineMonitor(self.sentil_formula) for _ in range(streams)]

        def one(x):
            for value in x[:, 0].tolist():
                state = ours.update({"x": value})
                bounds = state.lower, state.upper
            ours.reset()
            return bounds

        def many(x):
            for values in x:
                state = ours.update({"x": values})
                bounds = state.lower, state.upper
            ours.reset()
            return bounds

        def sentil(x):
            finals = []
            for monitor, values in zip(theirs, x.T.tolist(), strict=False):
                for now, value in enumerate(values):
                    state = monitor.update(now, {"x": value})
                    bounds = state.lower, state.upper
                monitor.reset()
                finals.append(bounds)
            return np.transpose(finals)

        return (many if streams > 1 else one), sentil


def compare(label, tools, inputs):
    """One row of nanoseconds a sample. A slow peer gets the first part of the input only."""
    for tool, x in zip(tools[1:], inputs[1:], strict=True):
        np.testing.assert_allclose(np.ravel(tools[0](x)), np.ravel(tool(x)), rtol=0, atol=1e-7)
    seconds = race(*[partial(tool, x) for tool, x in zip(tools, inputs, strict=True)])
    ours, *peers = (1e9 * s / x.size for s, x in zip(seconds, inputs, strict=True))
    row(label, figure(ours), *[f"{figure(peer)} ({figure(peer / ours)}x)" for peer in peers])


def peers():
    header("ns a sample", "twtl", "NumPy doubling", "sentil", "rtamt")
    tasks = [Task(*size) for size in SIZES]
    for kind in (noise, smooth):
        for task in tasks:
            x, name = kind(10**6), f"horizon {task.horizon:,}, {kind.__name__}"
            compare(f"Every start of 10^6, {name}", task.every_start(), (x, x, x, x[:20_000]))
            x = kind(4096, task.horizon + 1)
            compare(f"4,096 traces, {name}", task.batch(), (x, x, x, x[:16]))
    for kind in (noise, smooth):
        x, label = kind(10**6), f"Every start of 10^6, horizon 137, {kind.__name__}"
        compare(label, Task(13, 137).every_start()[:3], (x,) * 3)
    for task in tasks:
        x = noise(10**6).astype(np.float32)
        label = f"Every start of 10^6, horizon {task.horizon:,}, noise in float32"
        compare(label, task.every_start()[:2], (x, x))
    x = noise(1, 101)
    compare("One trace, horizon 100, noise", tasks[0].batch(), (x,) * 4)

    header("Online with bounds, ns a stream and sample", "twtl", "sentil")
    for streams in (1024, 1):
        for kind in (noise, smooth):
            for task in tasks:
                x = np.ascontiguousarray(kind(streams, task.horizon + 1).T)
                label = f"{streams:,} at once, horizon {task.horizon:,}, {kind.__name__}"
                compare(label, task.online(streams), (x, x))


def stages(horizon, semantics="window"):
    hold, end = horizon // 30, horizon // 3
    parts = [f"[H^{hold} {state}]^[0,{end}]" for state in ("x > 0.5", "x < 0.4", "x > 0.6")]
    return twtl.parse(" * ".join(parts), semantics)


def scaling():
    header("Three stages, every start of 10^6", "ns a sample", "Against the first")
    x = {"x": noise(10**6)}
    formulas = [stages(horizon) for horizon in (100, 1000, 10_000)]
    seconds = race(*[partial(phi.robustness_signal, x) for phi in formulas], rounds=15)
    for phi, spent in zip(formulas, seconds, strict=True):
        row(f"Horizon {phi.horizon:,}", figure(1e3 * spent), f"{spent / seconds[0]:.2f}x")


def peak_megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def shapes():
    a, b, c = "x > 0.5", "x < 0.4", "x > 0.6"
    templates = {
        "Three stages, eager": lambda h: stages(h, "eager"),
        "Three stages, gapped": lambda h: stages(h, "gapped"),
        "Windows inside a window": lambda h: twtl.parse(
            f"[[H^3 {a}]^[0,{h // 5}] * [H^3 {b}]^[0,{h // 5}]]^[0,{h}]"
        ),
        "Windows inside a window, eager": lambda h: twtl.parse(
            f"[[H^3 {a}]^[0,{h // 5}] * [H^3 {b}]^[0,{h // 5}]]^[0,{h}]", "eager"
        ),
        "A sequence inside a window, gapped": lambda h: twtl.parse(
            f"[(H^3 {a}) * (H^3 {b})]^[0,{h}]", "gapped"
        ),
        "Three stages of two lengths each": lambda h: twtl.parse(
            " * ".join([f"([H^3 {a}]^[0,{h // 3}] | [H^2 {b}]^[0,{h // 4}])"] * 3)
        ),
        "A window, then two at once, eager": lambda h: twtl.parse(
            f"[H^3 {a}]^[0,{h // 2}] * ([H^3 {b}]^[0,{h // 2}] & [H^3 {c}]^[0,{h // 2}])", "eager"
        ),
    }
    header(
        "Horizon 100 / 1,000", "Every start, ns", "One trace, µs", "A monitor's sample, µs", "MB"
    )
    for label, template in templates.items():
        columns = []
        for phi in map(template, (100, 1000)):
            long, short = {"x": smooth(20_000 + phi.horizon)}, {"x": smooth(phi.horizon + 1)}
            monitor, samples = phi.monitor(), [{"x": value} for value in short["x"].tolist()]

            def online(monitor=monitor, samples=samples):
                for sample in samples:
                    monitor.update(sample)
                monitor.reset()

            every = partial(phi.robustness_signal, long)
            every()
            spent = race(every, partial(phi.robustness, short), online, rounds=3)
            costs = 1e9 * spent[0] / 20_000, 1e6 * spent[1], 1e6 * spent[2] / len(samples)
            columns.append([*costs, peak_megabytes(every)])
        row(label, *[" / ".join(map(figure, pair)) for pair in zip(*columns, strict=True)])

    header("Every start", "ns a start", "MB beyond the result")
    wide = {f"x{i}": noise(200_000) for i in range(50)}
    everything = " & ".join(f"{name} > 0.01" for name in wide)
    for label, text, trace in (
        ("50 signals", f"[H^10 ({everything})]^[0,100]", wide),
        ("10^8 samples of float32", "[H^10 x > 0.5]^[0,100]", {"x": RNG.random(10**8, "f")}),
    ):
        run = partial(twtl.parse(text).robustness_signal, trace)
        result = run()
        extra = peak_megabytes(run) - result.nbytes / 1e6
        row(label, figure(1e9 * race(run, rounds=3)[0] / result.size), figure(extra))


def learner():
    header("A two-stage task of horizon 301, on 32 streams of float32", "window, µs", "eager, µs")
    definitions = {
        "hover": "abs(y - 0.9) < 0.15 & sqrt(vx * vx + vy * vy) < 0.25",
        "landed": "abs(x) < 0.2 & y < 0.05 & sqrt(vx * vx + vy * vy) < 0.15 & abs(angle) < 0.3",
    }
    text = "[H^20 hover]^[0,100] * [H^10 landed]^[0,200]"
    columns = []
    for semantics in ("window", "eager"):
        phi = twtl.parse(text, semantics, definitions=definitions)
        samples = [
            dict(zip(phi.signals, step.T, strict=True)) for step in RNG.random((302, 32, 5), "f")
        ]
        monitor = phi.monitor(32)
        margins = RNG.normal(0.3, 0.5, (32, len(phi.predicates), 302)).astype(np.float32)

        def episode(monitor=monitor, samples=samples):
            for sample in samples:
                monitor.update(sample)
            monitor.reset()

        spent = race(
            episode, partial(phi.margins, samples[0]), partial(phi.mean_robustness_of, margins)
        )
        columns.append([spent[0] / len(samples), *spent[1:]])
    labels = ("`monitor.update`", "`margins` of one sample", "`mean_robustness_of` 32 words")
    for label, *seconds in zip(labels, *columns, strict=True):
        row(label, *[figure(1e6 * spent) for spent in seconds])


def startup():
    header("A fresh process", "Seconds", "Against the first")
    scripts = {
        "A trivial cached Numba kernel": "import numba, numpy\n"
        "@numba.njit(cache=True)\ndef first(x): return x[0]\nfirst(numpy.ones(3))",
        "Import, parse and check, warm cache": "import twtl\n"
        "twtl.parse('[H^2 x > 0.5]^[0,5]').satisfied({'x': [0.0, 1, 1, 1, 0, 0]})",
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "PYTHONPYCACHEPREFIX": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # installed packages have bytecode
        subprocess.run([sys.executable, "-c", "import twtl"], env=environment, check=True)
        for index, script in enumerate(scripts.values()):
            path = Path(folder, f"script{index}.py")
            path.write_text(script)
            runs.append(
                partial(subprocess.run, [sys.executable, path], env=environment, check=True)
            )
        cold = race(*runs, rounds=1, clock=time.perf_counter)
        warm = np.min([race(*runs, rounds=1, clock=time.perf_counter) for _ in range(7)], axis=0)
    for label, spent in zip([*scripts, "The same, empty cache"], [*warm, cold[1]], strict=True):
        row(label, f"{spent:.2f}", f"{spent / warm[0]:.2f}x")
    texts = (f"[H^{n} x > 0.5]^[0,{n + 20}] * H^3 x < 0.2" for n in range(10**6))
    trace = {"x": noise(10**4)}
    (spent,) = race(lambda: twtl.parse(next(texts)).robustness(trace))
    row("Parse and check one more formula", f"{spent:.5f}", "")


def cores():
    header("Every start of 10^7, horizon 100, by the wall clock", "ns a sample")
    run = partial(twtl.parse("[H^10 x > 0.5]^[0,100]").robustness_signal, {"x": noise(10**7)})
    for threads in (1, 2):
        os.environ["TWTL_THREADS"] = str(threads)
        row(f"`TWTL_THREADS={threads}`", figure(100 * race(run, clock=time.perf_counter)[0]))


if __name__ == "__main__":
    sections = {f.__name__: f for f in (peers, scaling, shapes, learner, startup, cores)}
    for name in sys.argv[1:] or sections:
        os.environ["TWTL_THREADS"] = "1"
        sections[name]()
