"""Faults that users of other monitors and of Numba have reported. Each test names its kind."""

import importlib.metadata
import math
import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import reference
from cases import cut, examples, random_trace, samples, seeds, small_formulas
from hypothesis import given

import twtl
from twtl._robustness import program


def python(script, folder=None, **environment):
    result = subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(script)],
        cwd=folder,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def write_kernels(folder, step):
    (folder / "inner.py").write_text(f"import twtl\n@twtl.kernel\ndef step(): return {step}\n")
    (folder / "outer.py").write_text(
        "import twtl\nfrom inner import step\n@twtl.kernel\ndef add(x): return x + step()\n"
    )


def test_the_cache_does_not_go_stale_across_files(tmp_path):
    script = "from outer import add; print(add(1), sum(add.stats.cache_hits.values()))"
    write_kernels(tmp_path, 1)
    assert python(script, tmp_path) == ["2", "0"]
    assert python(script, tmp_path) == ["2", "1"]
    before = (tmp_path / "outer.py").stat().st_mtime_ns
    write_kernels(tmp_path, 5)
    os.utime(tmp_path / "outer.py", ns=(before, before))
    assert python(script, tmp_path) == ["6", "0"]


def test_it_works_where_no_cache_can_be_written():
    # Permissions do not bind root, so the refusal comes from where Numba probes a folder.
    script = """
        import tempfile
        def refuse(*args, **options): raise PermissionError("read-only file system")
        tempfile.TemporaryFile = refuse
        import twtl
        from twtl._kernels.offline import _run
        print(twtl.parse("H^1 x > 0").robustness({"x": [1.0, 2.0]}), _run.stats.cache_path)
    """
    assert python(script) == ["1.0", "None"]


def test_importing_compiles_nothing_and_a_new_formula_nothing_more():
    script = """
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            import twtl
        from twtl._kernels.offline import _run
        print(len(compiled.buffer), len(_run.signatures))
        print(*{"torch", "gymnasium", "pandas", "matplotlib", "hypothesis"} & {*sys.modules})
        twtl.parse("x > 0").robustness({"x": [1.0]})
        with event.install_recorder("numba:compile") as compiled:
            phi = twtl.parse("[H^2 sqrt(x) > y]^[0,4] * !A")
            phi.satisfied({"x": [[1] * 9], "y": [[0.5] * 9], "A": [[True] * 9]})
        print(len(compiled.buffer), len(_run.signatures))
    """
    assert python(script) == ["0", "0", "0", "1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_leave_torch_alone_and_survive_a_fork():
    pytest.importorskip("torch")
    script = """
        import multiprocessing, threading, numba, numpy, torch, twtl
        torch.set_num_threads(1)
        phi, trace = twtl.parse("H^3 x > 0"), {"x": numpy.ones(3_000_000)}
        def total(phi): return phi.robustness_signal(trace).sum()
        print(total(phi), torch.get_num_threads(), threading.active_count())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(total, (phi,)).get(60))
        try:
            print(numba.threading_layer())
        except ValueError:
            print("unused")
    """
    assert python(script, TWTL_THREADS="2") == ["2999997.0", "1", "1", "2999997.0", "unused"]


def test_a_formula_is_the_same_in_a_process_with_other_hashes():
    phi = twtl.parse("[H^1 up]^[0,3]", "eager", definitions={"up": "x > 0"})
    phi.robustness({"x": [1.0]})
    script = f"""
        import pickle, twtl
        phi = pickle.loads({pickle.dumps(phi)!r})
        print(phi in {{twtl.parse("[H^1 x > 0]^[0,3]", "eager")}}, phi.tree.body.body.name)
        print(phi.robustness({{"x": [1.0, 2.0]}}))
    """
    assert python(script, PYTHONHASHSEED="7") == ["True", "up", "1.0"]


def test_the_parser_library_is_not_pinned():
    required = [need for need in importlib.metadata.requires("twtl") if "extra" not in need]
    assert any(need.startswith("lark") for need in required)
    assert not any(sign in need for need in required for sign in ("==", "<", "~="))


def test_evaluating_again_or_in_other_threads_gives_the_same_and_keeps_the_trace():
    phi = twtl.parse("[H^2 x > 0]^[0,30] * [H^1 !B]^[0,9]", "eager")
    traces = [random_trace(seed, 3000) for seed in range(8)]
    first = [phi.robustness_signal(trace) for trace in traces]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(phi.robustness_signal, traces)), first)
    np.testing.assert_equal(traces, [random_trace(seed, 3000) for seed in range(8)])


@examples(60)
@given(small_formulas, seeds)
def test_a_name_changes_no_result(phi, seed):
    trace = random_trace(seed, 2 * phi.horizon + 3)
    for text in ("f * f", "!f | f | A"):
        named = twtl.parse(text, phi.semantics, definitions={"f": phi})
        written = twtl.parse(text.replace("f", f"({phi})"), phi.semantics)
        assert named.robustness(trace) == written.robustness(trace)
        assert named.mean_robustness(trace) == written.mean_robustness(trace)


def test_many_short_traces_take_one_call_of_the_kernel():
    run, locate = program.interpreter(np.dtype(float))
    counted = mock.Mock(wraps=run)
    with mock.patch.object(program, "interpreter", lambda _: (counted, locate)):
        twtl.parse("[H^2 x > 0]^[0,9]").robustness({"x": np.ones((4096, 10))})
    assert counted.call_count == 1


def test_online_output_before_the_horizon_is_an_interval_and_no_verdict():
    monitor = twtl.parse("[H^1 x > 0]^[0,3]").monitor()
    states = [tuple(monitor.update({"x": x})) for x in (-1.0, 2.0, 3.0, 4.0, -9.0)]
    assert states == [
        (-math.inf, math.inf, None),
        (-1, math.inf, None),
        (2, 3, True),
        (3, 3, True),
        (3, 3, True),
    ]


def test_each_sub_formula_has_a_robustness():
    phi = twtl.parse("H^1 x > 0 * H^1 y > 0")
    trace = {"x": [1.0, 2.0, 0.0, 0.0], "y": [0.0, 0.0, -3.0, 4.0]}
    assert [part.robustness for part in phi.explain(trace).stages] == [1, -3]


@pytest.mark.parametrize("semantics", twtl.SEMANTICS)
@pytest.mark.parametrize(("start", "end", "hold"), [(0, 0, 0), (3, 3, 0), (2, 5, 3), (2, 6, 1)])
def test_bounds_at_the_edges_of_a_window(start, end, hold, semantics):
    phi = twtl.parse(f"[H^{hold} x > 0]^[{start},{end}]", semantics)
    for begin in range(end + 2):
        trace = {"x": np.full(end + hold + 2, -1.0)}
        trace["x"][begin : begin + hold + 1] = 1
        monitor = phi.monitor()
        for seen, sample in enumerate(samples(trace), 1):
            state = monitor.update(sample)
            assert (state.lower, state.upper) == reference.bounds(phi, trace, seen)
            assert state == phi.bounds(cut(trace, slice(seen)))
        assert state.verdict is (start <= begin <= end - hold)


def test_without_the_jit_there_is_a_message():
    code = """
import twtl
phi = twtl.parse("[A]^[0,1]")
assert twtl.kernel(lambda x: x + 1)(1) == 2
for call in (phi.satisfied, phi.mean_robustness, lambda _: phi.monitor()):
    try:
        call({"A": [0.0, 1.0]})
    except twtl.TwtlError as error:
        print(error)
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.count(b"NUMBA_DISABLE_JIT is set") == 3, done.stderr
