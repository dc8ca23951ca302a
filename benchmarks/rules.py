"""Time endless rules, until and while, beside sentil where it can state them.

    python benchmarks/rules.py [offline] [online] [sequences] [endurance]

The method is that of `monitors.py`.
"""

import os
import resource
import sys
import time
from functools import partial

import sentil
from monitors import RNG, compare, figure, header, race, row

import twtl

HORIZONS = (100, 1000)
BODIES = {
    "Response": ("x > 0.9 -> [y > 0.5]^[0,{n}]", "(x > 0.9) implies (eventually[0,{n}](y > 0.5))"),
    "Until": ("[x > 0.01 until y > 0.5]^[0,{n}]", "(x > 0.01) until[0,{n}] (y > 0.5)"),
}


def offline():
    header("`always`, 10^6 samples, ns a sample", "twtl", "sentil")
    for label, (ours, theirs) in BODIES.items():
        for n in HORIZONS:
            phi = twtl.parse(f"always ({ours.format(n=n)})")
            peer = sentil.Formula.parse(f"always ({theirs.format(n=n)})")
            trace = {"x": RNG.random(10**6), "y": RNG.random(10**6)}
            # sentil cuts its windows off at the end, so the last sample is made to meet them.
            trace["y"][-1] = 2.0

            def with_sentil(_, peer=peer, trace=trace):
                converted = sentil.Trace.indexed(10**6)
                for name, values in trace.items():
                    converted.add_signal(name, values)
                return peer.robustness(converted)

            tools = (lambda _, phi=phi, trace=trace: phi.robustness(trace)), with_sentil
            compare(f"{label}, horizon {n:,}", tools, (trace["x"],) * 2)


def online():
    header("`always`, online, ns a stream and sample", "twtl", "sentil")
    for streams, samples in ((1, 20_000), (1024, 3000)):
        for label, (ours, theirs) in BODIES.items():
            for n in HORIZONS:
                monitor = twtl.parse(f"always ({ours.format(n=n)})").monitor(
                    streams if streams > 1 else None
                )
                x, y = RNG.random((2, samples, streams))
                columns = (x[:, 0].tolist(), y[:, 0].tolist()) if streams == 1 else (x, y)
                # sentil has a monitor a stream, so a few streams show its cost for all.
                few = x[:, :4].T.tolist(), y[:, :4].T.tolist()
                peer = sentil.Formula.parse(f"always ({theirs.format(n=n)})")
                peers = [sentil.OnlineMonitor(peer) for _ in few[0]]

                def with_twtl(monitor=monitor, columns=columns):
                    for a, b in zip(*columns, strict=True):
                        state = monitor.update({"x": a, "y": b})
                        bounds = state.lower, state.upper
                    monitor.reset()
                    return bounds

                def with_sentil(peers=peers, few=few):
                    for one, xs, ys in zip(peers, *few, strict=True):
                        for now, (a, b) in enumerate(zip(xs, ys, strict=True)):
                            state = one.update(now, {"x": a, "y": b})
                            bounds = state.lower, state.upper
                        one.reset()
                    return bounds

                spent = race(with_twtl, with_sentil)
                ns = 1e9 * spent[0] / x.size, 1e9 * spent[1] / samples / len(peers)
                name = f"{label}, {streams:,} at once, horizon {n:,}"
                row(name, figure(ns[0]), f"{figure(ns[1])} ({figure(ns[1] / ns[0])}x)")


def sequences():
    header("Work", "First", "Second", "Ratio")
    trace = {name: RNG.random(10**6) for name in "abc"}
    text = "always (a > 0.9 -> ([b > 0.5]^[0,{n}] then [c > 0.5]^[0,{n}]))"
    runs = [partial(twtl.parse(text.format(n=n)).satisfied, trace) for n in HORIZONS]
    assert all(run() for run in runs)
    low, high = (1e3 * spent for spent in race(*runs))
    label = "The verdict of a response in two stages, ns a sample: n = 100, and 1,000"
    row(label, figure(low), figure(high), f"{high / low:.2f}")

    for n in HORIZONS:
        stages = [f"[H^3 x > 0.{k}]^[0,{n // 5}]" for k in range(1, 6)]
        plain = twtl.parse(" * ".join(stages), "eager")
        guarded = {
            "one `while`": f"({' then '.join(stages)}) while y > 0.001",
            "a `while` each": " then ".join(f"({stage} while y > 0.001)" for stage in stages),
        }
        steps = [{"x": x, "y": y} for x, y in RNG.random((plain.horizon + 1, 2, 32))]

        def episode(monitor, steps=steps):
            for sample in steps:
                monitor.update(sample)
            monitor.reset()

        for name, text in guarded.items():
            runs = [partial(episode, phi.monitor(32)) for phi in (plain, twtl.parse(text))]
            bare, kept = (1e6 * spent / len(steps) for spent in race(*runs))
            label = f"Five stages on 32 streams, horizon {n:,}, µs a step: bare, and with {name}"
            row(label, figure(bare), figure(kept), f"{kept / bare:.2f}")


def endurance():
    header("One stream of an endless response rule", "Seconds", "Peak MB")
    monitor = twtl.parse(f"always ({BODIES['Response'][0].format(n=1000)})").monitor()
    block = [{"x": x, "y": y} for x, y in RNG.random((10**4, 2)).tolist()]
    start = time.process_time()
    for total in (10**6, 10**7, 10**8):
        while monitor.samples < total:
            for sample in block:
                monitor.update(sample)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        row(f"{total:,} samples", figure(time.process_time() - start), f"{peak:.1f}")
    assert monitor.state.verdict is None


if __name__ == "__main__":
    os.environ["TWTL_THREADS"] = "1"
    # Endurance goes first, before other work has raised the peak of memory.
    sections = {f.__name__: f for f in (endurance, offline, online, sequences)}
    for name in sys.argv[1:] or sections:
        sections[name]()
