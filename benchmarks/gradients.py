"""Time a smooth robustness with its gradient, and print the tables of docs/gradients.md.

    uv run --group benchmarks python benchmarks/gradients.py

Each figure is one pass forward and one backward, on 16 traces of float32. On the CPU it is CPU time
on one thread, and memory is what autograd keeps for the backward pass. On a GPU, for devices.py,
it is wall time and the peak of allocated memory. The contestants' results are checked to agree.
"""

import torch
from simulator import clock
from stlcgpp.formula import Always, Eventually, Predicate

import twtl
import twtl.torch

TRACES, TEMPERATURE = 16, 0.1


def shape(samples):
    """The hold and the deadline, which grow with the trace."""
    return samples // 16, samples // 4


def of_formula(phi):
    return lambda x: twtl.torch.robustness_signal(phi, {"x": x}, TEMPERATURE)


def with_twtl(hold, deadline):
    return of_formula(twtl.parse(f"[H^{hold} x > 0]^[0,{deadline}]"))


def with_unfold(hold, deadline):
    def smooth(x):
        held = -(-x / TEMPERATURE).unfold(1, hold + 1, 1).logsumexp(2)
        return TEMPERATURE * held.unfold(1, deadline - hold + 1, 1).logsumexp(2)

    return smooth


def with_stlcgpp(hold, deadline):
    phi = Eventually(Always(Predicate("x", lambda x: x) > 0.0, [0, hold]), [0, deadline - hold])
    each = torch.vmap(lambda x: phi(x, approx_method="logsumexp", temperature=1 / TEMPERATURE))
    return lambda x: each(x)[:, :-deadline]


def signal(samples, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(TRACES, samples, generator=generator).to(device).requires_grad_()


def both_passes(function, x):
    values = function(x)
    return values.detach(), *torch.autograd.grad(values.sum(), x)


def megabytes(function, x):
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        both_passes(function, x)
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        both_passes(function, x)
    return sum(kept.values()) / 1e6


def measure(function, x):
    """The least milliseconds of three or more runs that fill a second, and the megabytes."""
    memory, times = megabytes(function, x), []  # which also warms up
    while len(times) < 3 or sum(times) < 1:
        start = clock(x.device.type)
        both_passes(function, x)
        times.append(clock(x.device.type) - start)
    return 1000 * min(times), memory


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def cell(milliseconds, memory):
    return f"{figure(milliseconds)} ms, {figure(memory)} MB"


def header(*names):
    print(f"\n| {' | '.join(names)} |\n{'| --- ' * len(names)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def contest(samples, device="cpu"):
    """The costs of stlcg++, of `unfold` and of twtl."""
    x = signal(samples, device)
    functions = [make(*shape(samples)) for make in (with_stlcgpp, with_unfold, with_twtl)]
    *others, own = (both_passes(function, x) for function in functions)
    for other in others:
        torch.testing.assert_close(other, own, rtol=1e-3, atol=1e-3)
    return [measure(function, x) for function in functions]


def peers():
    header("Samples", "stlcg++", "Plain `unfold`", "twtl", "Against stlcg++", "Against `unfold`")
    for samples in (128, 512, 1024):
        costs = contest(samples)
        ratios = [f"{figure(cost[0] / costs[2][0])}x" for cost in costs[:2]]
        row(f"{samples:,}", *(cell(*cost) for cost in costs), *ratios)


def long_traces():
    header("Samples", "`[H^64 x > 0]^[0,256]`", "Hold T/16, deadline T/4", "`until`, deadline 256")
    until = twtl.parse("[x > -2 until H^64 x > 0]^[0,256]")
    for samples in (1000, 10_000, 100_000):
        functions = with_twtl(64, 256), with_twtl(*shape(samples)), of_formula(until)
        row(f"{samples:,}", *(cell(*measure(function, signal(samples))) for function in functions))


def readings():
    header("Three stages", "Deadline", "Starts", *(f'`"{name}"`' for name in twtl.SEMANTICS))
    holds = ["H^5 x > 0", "H^5 x < 0", "H^5 x > 1"]
    texts = {
        "Each in a window": " * ".join(f"[{hold}]^[0,D]" for hold in holds),
        "All in one window": f"[{' * '.join(holds)}]^[0,D]",
    }
    for name, text in texts.items():
        for deadline, starts in ((100, 1), (1000, 1), (100, 1000)):
            formulas = [twtl.parse(text.replace("D", str(deadline)), s) for s in twtl.SEMANTICS]
            x = signal(formulas[0].horizon + starts)
            cells = [cell(*measure(of_formula(phi), x)) for phi in formulas]
            row(name, f"{deadline:,}", f"{starts:,}", *cells)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("One CPU thread, with torch", torch.__version__)
    peers()
    long_traces()
    readings()
