import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import twtl
from twtl._robustness import evaluator, program

PHI = twtl.parse("[H^1 (x > 0.5 & A)]^[0,3]")
X, A = [0.0, 1.0, 2.0, 0.0, 4.0], [True, True, True, False, True]


def frame(library):
    return pytest.importorskip(library).DataFrame({"note": list("abcde"), "x": X, "A": A})


def tensors(**options):
    torch = pytest.importorskip("torch")
    return {"x": torch.tensor(X, **options), "A": torch.tensor(A)}


def packed():
    """Its columns are not aligned, and their strides are no multiple of their size."""
    return np.array(list(zip(A, X, strict=True)), [("A", "?"), ("x", "f8")])


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"x": X, "A": A},
        lambda: {"x": np.array(X, np.uint8), "A": np.array(A, np.int64)},
        lambda: {"x": np.array(X, np.float16), "A": A},
        lambda: {"x": np.array(X, ">f8"), "A": np.array(A, object)},
        lambda: {"x": np.array(X[::-1])[::-1], "A": A},
        lambda: {"x": np.frombuffer(np.array(X).tobytes()), "A": A},
        lambda: {"x": np.frombuffer(b"?" + np.array(X).tobytes(), offset=1), "A": A},
        packed,
        lambda: frame("pandas"),
        lambda: frame("pandas").convert_dtypes(),
        lambda: frame("polars"),
        lambda: tensors(requires_grad=True),
        lambda: tensors(dtype=pytest.importorskip("torch").bfloat16),
    ],
)
def test_kinds_of_trace(make):
    assert PHI.robustness_signal(make()).tolist() == [0.5, 0.5]
    assert (PHI.robustness(make()), PHI.satisfied(make())) == (0.5, True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_explain_missing_columns_and_values(library):
    with pytest.raises(twtl.TwtlError, match="Did you mean 'note'"):
        twtl.parse("notes").satisfied(frame(library))
    with pytest.raises(twtl.TwtlError, match="'note' holds"):
        twtl.parse("note").satisfied(frame(library))
    gaps = pytest.importorskip(library).DataFrame({"x": X, "A": [True, True, None, True, True]})
    with pytest.raises(twtl.TwtlError, match="'A' is NaN or missing at index 2"):
        PHI.satisfied(gaps)


def test_result_types_and_shapes():
    one, batch = {"x": X, "A": A}, {"x": [X] * 3, "A": [A] * 3}
    assert (type(PHI.robustness(one)), type(PHI.satisfied(one))) == (float, bool)
    assert PHI.robustness(batch).shape == PHI.satisfied(batch).shape == (3,)
    assert PHI.robustness_signal({"x": np.float32(X), "A": A}).dtype == np.float32
    for shape, starts in [((0,), (0,)), ((3,), (0,)), ((2, 0), (2, 0)), ((0, 9), (0, 6))]:
        empty = {"x": np.ones(shape), "A": np.ones(shape, bool)}
        assert PHI.robustness_signal(empty).shape == starts
        assert np.shape(PHI.robustness(empty)) == np.shape(PHI.mean_robustness(empty)) == shape[:-1]
        assert np.shape(PHI.bounds(empty).lower) == shape[:-1]
        assert not np.any(PHI.satisfied(empty))


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ({"x": X}, "signal 'A', which is missing"),
        ({"x": X, "A": A[:4]}, "differ in shape"),
        ({"x": 1.0, "A": True}, r"\(T,\) or \(batch, T\)"),
        ({"x": A, "A": A}, "'x' is Boolean"),
        ({"x": [[1], [1, 2]], "A": A}, "not an array of numbers"),
        ({"x": np.array(X, complex), "A": A}, "complex"),
        ({"x": np.ma.masked_equal(X, 2), "A": A}, "NaN or missing at index 2"),
        ({"x": [X, [0, 0, 0, np.nan, 0]], "A": [A, A]}, "'x' is NaN .* index 3 of trace 1"),
        (np.array(X), "signals come by name"),
    ],
)
def test_bad_traces(trace, message):
    for method in (PHI.robustness, PHI.robustness_signal, PHI.mean_robustness, PHI.bounds):
        with pytest.raises(twtl.TwtlError, match=message):
            method(trace)


@pytest.mark.parametrize("text", ["min({}, 1) > 0", "max(1, {}) > 0", "{} != 1", "{} > 0 | true"])
def test_no_operator_hides_a_nan(text):
    with pytest.raises(twtl.TwtlError, match="'x' is NaN"):
        twtl.parse(text.format("x")).satisfied({"x": [np.nan]})
    with pytest.raises(twtl.TwtlError, match="has no value at index 1"):
        twtl.parse(text.format("sqrt(x)")).robustness_signal({"x": [1, -1]})


def test_samples_past_the_horizon_are_not_read():
    assert PHI.satisfied({"x": [*X[:4], np.nan], "A": A})


def sliding(x, width, pick):
    return pick(sliding_window_view(x, width, axis=-1), axis=-1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_width_at_every_edge(dtype):
    x = np.random.default_rng(0).normal(size=(2, 2500)).astype(dtype)
    for width in [*range(1, 40), 64, 65, 257, 1100]:
        hold, window = twtl.parse(f"H^{width - 1} x"), twtl.parse(f"[x]^[0,{width - 1}]")
        for starts in (1, 2, 3, 4, 5, 7, width, width + 1, 2501 - width):
            part = x[:, : starts + width - 1]
            assert (hold.robustness_signal({"x": part}) == sliding(part, width, np.min)).all()
            assert (window.robustness_signal({"x": part}) == sliding(part, width, np.max)).all()


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("shape", [(30_011,), (7, 5003), (1501, 41)])
@pytest.mark.parametrize("semantics", ["window", "eager"])
def test_pieces_and_threads_leave_no_seams(semantics, shape, threads, monkeypatch):
    monkeypatch.setenv("TWTL_THREADS", threads)
    monkeypatch.setattr(program, "_PIECE", 3000)
    monkeypatch.setattr(evaluator, "_MARGIN_CELLS", 20_000)
    x = np.random.default_rng(0).normal(size=shape)
    phi = twtl.parse("[H^2 x > -1]^[0,30] * H^1 x < 1", semantics)
    starts = shape[-1] - phi.horizon
    held, low = sliding(x + 1, 3, np.min), sliding(1 - x, 2, np.min)
    met, expected = np.full((*shape[:-1], starts), -np.inf), -np.inf
    for wait in range(29):
        before, met = met, np.maximum(met, held[..., wait : wait + starts])
        split = np.minimum(met, low[..., wait + 3 : wait + 3 + starts])
        expected = np.maximum(expected, np.minimum(split, -before))
    assert (phi.robustness_signal({"x": x}) == (expected if semantics == "eager" else split)).all()

    x.flat[-2] = np.nan
    place = f"index {shape[-1] - 2}" + (f" of trace {shape[0] - 1}" if len(shape) == 2 else "")
    with pytest.raises(twtl.TwtlError, match=place + "$"):
        phi.robustness_signal({"x": x})
