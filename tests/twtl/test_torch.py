"""`twtl.torch` against the kernels, closed forms and finite differences."""

import math
import runpy
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from cases import as_if_large, examples, missions, random_trace, seeds
from hypothesis import given
from hypothesis import strategies as st

import twtl
from twtl.strategies import formulas
from twtl.torch import _extrema, _profiles, robustness, robustness_signal, smoothing_bound


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On a busy machine, torch's threads wait for each other far longer than they work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


any_formula = (
    formulas(max_duration=2, prev=True)
    | missions()
    | formulas(max_depth=2, max_duration=2, endless=True)
).filter(lambda phi: phi.horizon <= 24)
extra_samples = st.sampled_from([1, 1, 2, 5, 0, -1, -3])


@contextmanager
def large(really=True):
    """Send small formulas down the paths of long ones."""
    _profiles._program.cache_clear()
    direct = 0 if really else _extrema._DIRECT
    with as_if_large(really), mock.patch.object(_extrema, "_DIRECT", direct):
        yield
    _profiles._program.cache_clear()


def tensors(trace, dtype=torch.float64):
    """Numbers require a gradient."""
    return {
        name: torch.tensor(x) if x.dtype == bool else torch.tensor(x, dtype=dtype).requires_grad_()
        for name, x in ((name, np.asarray(x)) for name, x in trace.items())
    }


def detached(trace):
    return {name: x.detach() for name, x in trace.items()}


def gradients(values, trace):
    leaves = [x for x in trace.values() if x.requires_grad]
    return torch.autograd.grad(values.sum(), leaves, materialize_grads=True)


@examples(300)
@given(any_formula, seeds, extra_samples, st.booleans(), st.booleans())
def test_exact_values_are_those_of_the_kernels(phi, seed, extra, many, single):
    shape = (3, max(phi.horizon + extra, 0))
    trace = tensors(random_trace(seed, *shape), torch.float32 if single else torch.float64)
    first, every = phi.robustness(detached(trace)), phi.robustness_signal(detached(trace))
    with large(many), torch.device("meta"):  # where a tensor made without a device would be
        found = robustness(phi, trace), robustness_signal(phi, trace)
    np.testing.assert_array_equal(found[0].detach().numpy(), first, strict=True)
    np.testing.assert_array_equal(found[1].detach().numpy(), every, strict=True)


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
@pytest.mark.parametrize(
    "text",
    [
        "always (B > 1.5 -> ([H^1 x > 0]^[0,3] * y > -9))",
        "always (x > 0 -> !H^2 y > 0)",
        "(x > 1 | H^3 y > -1 | H^6 B > -1) * [x < 0]^[0,2] * B",
        "(x > 1 | H^3 y > -1 | H^6 B > -1) while x + y > 0",
        "[B]^[0,2] * [y > -1 until H^1 x > 0]^[1,5] * [x < 1 until y > 1]^[0,3]",
        "[y > -1 until ([x > 0]^[0,2] * [B | H^2 y > 0]^[0,3])]^[2,9] * [x < 0]^[0,1]",
        "[B]^[0,2] * ([x > 0]^[0,3] & [H^1 y > 0]^[1,2]) * [y < 0]^[0,2]",
    ],
)
def test_every_pass_over_many_lengths_on_many_traces(text, semantics):
    phi = twtl.parse(text, semantics)
    given = random_trace(0, 300, phi.horizon + 2)
    with large():
        exact, smooth = (robustness_signal(phi, tensors(given), t).detach() for t in (None, 0.01))
        bound = smoothing_bound(phi, 0.01, phi.horizon + 2)
    np.testing.assert_array_equal(exact, phi.robustness_signal(given))
    assert 0 < (smooth - exact).abs().max() <= bound


@examples(200)
@given(any_formula, seeds, extra_samples, st.booleans(), st.sampled_from([1e-3, 0.1, 5]))
def test_smooth_values_keep_their_bound_and_have_finite_gradients(phi, seed, extra, many, heat):
    samples = max(phi.horizon + extra, 0)
    given = random_trace(seed, 3, samples)
    given["B"][0, ::3], given["B"][0, 1::4] = np.inf, -np.inf
    trace = tensors(given)
    with large(many), torch.device("meta"):
        first, every = robustness(phi, trace, heat), robustness_signal(phi, trace, heat)
        bound = smoothing_bound(phi, heat, samples)
        alone = robustness(phi, {name: x[1] for name, x in trace.items()}, heat)
    for smooth, exact in ((first, phi.robustness(given)), (every, phi.robustness_signal(given))):
        np.testing.assert_allclose(smooth.detach().numpy(), exact, rtol=0, atol=bound + 1e-9)
        if set(phi.signals) - {"A"}:
            assert all(x.isfinite().all() for x in gradients(smooth, trace))
    torch.testing.assert_close(alone, first[1])
    if every.shape[1]:
        torch.testing.assert_close(every[:, 0], first)


@pytest.mark.parametrize(("hold", "deadline"), [(0, 1), (6, 37), (63, 300), (130, 131)])
def test_a_smooth_window_of_a_hold_is_two_sums_of_exponentials(hold, deadline):
    phi = twtl.parse(f"[H^{hold} x > 0.5]^[0,{deadline}]")
    trace = tensors({"x": np.random.default_rng(0).normal(size=(4, 701))})
    held = -((0.5 - trace["x"]) / 0.2).unfold(1, hold + 1, 1).logsumexp(2)
    expected = 0.2 * held.unfold(1, deadline - hold + 1, 1).logsumexp(2)
    found = robustness_signal(phi, trace, 0.2)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found**2, trace), gradients(expected**2, trace))
    terms = (hold + 1) * (deadline - hold + 1)
    assert smoothing_bound(phi, 0.2) == pytest.approx(0.2 * math.log(terms))


def test_the_bound_is_reached_by_a_constant():
    phi = twtl.parse("always x > 0")
    smooth = robustness(phi, {"x": torch.ones(50, dtype=torch.float64)}, 0.1)
    assert 1 - smooth.item() == pytest.approx(smoothing_bound(phi, 0.1, 50))
    assert smoothing_bound(phi, 0.1, 50) == pytest.approx(0.1 * math.log(50))


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
@pytest.mark.parametrize(
    "text",
    [
        "[H^1 x > 0]^[0,3] * [H^1 y > x]^[1,4] * [x < 0 | y < 0]^[0,2]",
        "[x > -1 until H^1 y > 0]^[1,5] * [y < 1 until x > 0]^[0,3]",
        "([x > 0]^[0,2] * [y > 0]^[0,3]) while x + y > -2",
        "[[x > 0]^[0,2] * !H^1 y > 0]^[0,7] & always[1,3] y < 2",
        "always (x > prev(x) -> ([y > 0]^[0,2] * [prev(prev(x > y))]^[0,2]))",
        "[norm(p - prev(p) * p[0]) < 1 & norm(x, y - p[1]) > 1]^[0,3]",
        "H^2 exp(x) * sin(y) / (2 + cos(x)) > log(1 + y ^ 2)",
        "H^2 sqrt(abs(x)) ^ 3 > atan2(y, min(x, 1))",
    ],
)
def test_gradcheck(text, semantics):
    phi, rng = twtl.parse(text, semantics), np.random.default_rng(1)
    n = phi.horizon + 3
    trace = tensors(
        {"x": rng.normal(size=n), "y": rng.normal(size=n), "p": rng.normal(size=(n, 2))}
    )

    def values(*signals):
        named = dict(zip(trace, signals, strict=True))
        return robustness(phi, named), robustness_signal(phi, named, 0.3)

    for many in (False, True):
        with large(many):
            assert torch.autograd.gradcheck(values, tuple(trace.values()), fast_mode=True)


def test_second_derivatives_and_functional_gradients():
    phi = twtl.parse("[H^1 x * x > 0.5]^[0,3] then [x < 0]^[0,2]")
    x = torch.tensor([1.0, 1, 1, 0.2, -1, 2, 0.5], dtype=torch.float64, requires_grad=True)

    def smooth(x):
        return robustness(phi, {"x": x}, 0.3)

    assert torch.autograd.gradgradcheck(smooth, (x,), fast_mode=True)
    torch.testing.assert_close(torch.func.grad(smooth)(x), gradients(smooth(x), {"x": x})[0])


@pytest.mark.parametrize("temperature", [None, 1e-30, 0.1, 1e30])
@pytest.mark.parametrize(
    "state",
    [
        "norm(x, x) < 1",
        "norm(p) < 1",
        "norm(1 / p + prev(p)) > 1",
        "sqrt(x) > -1",
        "x ^ 0.5 > -1",
        "x ^ x > 0",
        "log(x) < 1",
        "1 / x > 1",
        "exp(x * 1000) > 1",
        "atan2(x, x) > -1",
        "x * y > 0 | true",
        "y > x",
    ],
)
def test_gradients_are_finite_where_slopes_are_not(state, temperature):
    x = np.array([0, 1e-30, 1, 0, 2])
    given = {"x": x, "y": [1, 1, np.inf, 3e38, -np.inf], "p": np.stack([x, x], 1)}
    trace, phi = tensors(given, torch.float32), twtl.parse(f"[H^1 ({state})]^[0,2] | x > 9")
    values = robustness_signal(phi, trace, temperature)
    assert all(x.isfinite().all() for x in gradients(values, trace))
    bound = smoothing_bound(phi, temperature) if temperature else 0
    exact = phi.robustness_signal(detached(trace))
    np.testing.assert_allclose(values.detach().numpy(), exact, rtol=1e-6, atol=bound * 1.001)


def test_margins_far_above_the_temperature():
    trace = tensors({"x": [3e38, 3e38, 1e9, 1e9, 1e9]}, torch.float32)
    values = robustness_signal(twtl.parse("H^1 x > 0"), trace, 1e-3)
    assert values.tolist() == pytest.approx([3e38, 1e9, 1e9, 1e9])
    assert gradients(values, trace)[0].tolist() == pytest.approx([0.5, 0.5, 1.5, 1, 0.5])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("temperature", [None, 1e-5, 0.1])
def test_half_precision_is_single_precision_rounded(dtype, temperature):
    phi = twtl.parse("[H^2 x > 0.1 & norm(p) < 90]^[0,20] then [A]^[0,20]")
    given = random_trace(2, 4, 45) | {"p": np.random.default_rng(0).normal(0, 300, (4, 45, 2))}
    trace = tensors(given, dtype)
    wide = {name: x.float() if name != "A" else x for name, x in trace.items()}
    found, expected = robustness(phi, trace, temperature), robustness(phi, wide, temperature)
    assert found.dtype == dtype and torch.equal(found, expected.to(dtype))
    torch.testing.assert_close(gradients(found, trace), gradients(expected, trace))


def test_words_lists_integers_and_entries_beside_tensors():
    phi = twtl.parse('[gear == "low" & norm(p - goal) < n & prev(on)]^[0,2]')
    p = tensors({"p[0]": [9.0, 3, 3], "p[1]": [9.0, 4, 1]}, torch.float32)
    rest = {"gear": ["low", " Low", "high"], "goal": [[0, 0]] * 3, "on": [True, True, False]}
    rest["n"] = np.array([5.5] * 3, ">f8")[::-1]
    with torch.device("meta"):
        value = robustness(phi, p | rest)
    assert value.shape == () and value.item() == phi.robustness(detached(p) | rest) == 0.5
    torch.testing.assert_close(torch.stack(gradients(value, p))[:, 1], torch.tensor([-0.6, -0.8]))
    whole = {"x": torch.tensor([2**40 + 1]), "y": torch.tensor([2**40])}
    assert robustness(twtl.parse("x > y"), whole).item() == 1


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("H^2 x > y", {"x": [[0.0] * 3] * 2, "y": [[0, 0, 0], [0, np.nan, 0]]}),
        ("H^2 max(sqrt(x), 1) > 0", {"x": [1.0, 1, -1]}),
        ("x > 0 | H^9 norm(p) > 0", {"x": [1.0, 1], "p": [[0, 0], [np.nan, 0]]}),
        ("always [x == 1]^[0,1]", {"x": [1, 1, 1, np.nan]}),
        ("x > 0", {"x": [True]}),
        ("x > y", {"x": [1.0], "y": [1.0, 2]}),
        ("speed > 0", {"sped": [1.0]}),
        ("x > 0", {"x": [[[1.0]]]}),
        ("p[2] > 0", {"p": [[1.0, 2]]}),
        ("norm(p - q) > 0", {"p": [[1.0, 2]], "q": [[1.0, 2, 3]]}),
        ('x == "low"', {"x": [1.0]}),
    ],
)
def test_bad_traces_are_refused_in_the_words_of_the_kernels(text, given):
    with pytest.raises(twtl.TwtlError) as expected:
        twtl.parse(text).robustness(given)
    with pytest.raises(twtl.TwtlError) as found:
        robustness(twtl.parse(text), tensors(given), 0.1)
    assert str(found.value) == str(expected.value)


def test_a_nan_that_is_not_read_does_no_harm():
    phi = twtl.parse("H^1 norm(p) * x > 0 & always y > 0")
    trace = tensors({"p": [[3, 4], [6, 8], [np.nan] * 2], "x": [1, 1, np.nan], "y": [9.0] * 3})
    value = robustness(phi, trace)
    assert value.item() == phi.robustness(detached(trace)) == 5
    assert gradients(value, trace)[1].tolist() == [5, 0, 0]


def test_bad_arguments():
    phi, trace = twtl.parse("x > y"), {"x": torch.ones(2), "y": torch.ones(2)}
    for temperature in (0, -1, math.nan, math.inf, "1"):
        with pytest.raises(twtl.TwtlError, match="a temperature is"):
            robustness(phi, trace, temperature)
    with pytest.raises(twtl.TwtlError, match=r"from twtl\.parse"):
        robustness("x > y", trace)
    with pytest.raises(twtl.TwtlError, match="complex64"):
        robustness(phi, trace | {"x": torch.ones(2, dtype=torch.complex64)})
    for text in ("x > 0", "norm(x) > 0"):
        with pytest.raises(twtl.TwtlError, match=r"list of tensors.* torch\.stack"):
            robustness(twtl.parse(text), {"x": [torch.ones(2), torch.ones(2, requires_grad=True)]})
    with pytest.raises(twtl.TwtlError, match="give `samples`"):
        smoothing_bound(twtl.parse("always x > 0"), 1)
    with pytest.raises(twtl.TwtlError, match="the limit is"):
        robustness_signal(twtl.parse("[x]^[0,999] then [x]^[0,999]"), {"x": torch.ones(10**5)})


def test_memory_is_linear_under_the_default_reading():
    def kept(samples):
        phi = twtl.parse(f"[H^{samples // 16} x > 0]^[0,{samples // 4}]")
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            robustness_signal(phi, {"x": torch.zeros(16, samples, requires_grad=True)}, 0.1)
        return sum(sizes) / (16 * samples)

    assert 1 < kept(100_000) < 25 and kept(1000) < 25


def test_the_kernels_point_here_when_a_gradient_is_lost():
    phi, trace = twtl.parse("x > 1"), tensors({"x": [3.0]})
    with pytest.warns(UserWarning, match=r"twtl\.torch\.robustness") as caught:
        assert phi.robustness(trace) == 2
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert phi.satisfied(trace) and phi.robustness(detached(trace)) == 2
        with torch.no_grad():
            assert phi.robustness(trace) == 2


def test_the_kernels_take_a_tensor_that_numpy_cannot_read():
    class Elsewhere(torch.Tensor):
        def __array__(self, *args, **options):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    assert twtl.parse("x > 1").robustness({"x": torch.tensor([3.0]).as_subclass(Elsewhere)}) == 2


def test_the_example_meets_its_mission(tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/gradient_mission.py")
    history = example["optimise"]()
    example["draw"](history, tmp_path / "path.png")
    first, last = (example["MISSION"].satisfied({"p": history[i][0].numpy()}) for i in (0, -1))
    assert last and not first and (tmp_path / "path.png").stat().st_size


def test_twtl_alone_does_not_import_torch():
    code = "import sys, twtl; twtl.parse('x').robustness({'x': [1]}); exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
