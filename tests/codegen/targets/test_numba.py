import os
import pickle
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import mpmath as mp
import numpy as np
import pytest

from whyloss import Model
from whyloss.codegen import loading

numba = pytest.importorskip("numba")
rng = np.random.default_rng(0)


@cache
def modules():
    """Two predictors, an unknown scalar, a per-row constant and a split into cases."""
    model = Model("y ~ ZeroInflated(Poisson(t * exp(w @ x + c)), sigmoid(v @ z))", estimate="c", per_row="t")
    return model.compile("numba"), model.compile()


def data(rows):
    X, Z = rng.normal(size=(rows, 7)), rng.normal(size=(rows, 2))
    return 0.2 * rng.normal(size=10), X, Z, 1.0 * rng.poisson(1.0, rows), rng.uniform(0.5, 2.0, rows)


def assert_same(function, *arguments, **options):
    got, wanted = (getattr(module, function)(*arguments, **options) for module in modules())
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "exact", "points", "ulps"),
    [
        ("exp", mp.exp, np.r_[rng.uniform(-745, 709.7, 400), rng.normal(size=400)], 1.1),
        ("expm1", mp.expm1, np.r_[rng.uniform(-50, 709.7, 200), rng.normal(size=600), 1e-300, -1e-9], 2.1),
        ("log", mp.log, np.r_[np.exp(rng.uniform(-744, 709, 400)), rng.uniform(0.5, 2, 400), 1.0, 5e-324], 1.0),
        ("log1p", mp.log1p, np.r_[np.exp(rng.uniform(-744, 709, 400)), rng.uniform(-1, 1, 400)], 1.5),
        ("tanh", mp.tanh, np.r_[3 * rng.normal(size=400), 1e-200], 3.0),
        ("erfc", mp.erfc, np.round(rng.uniform(-6, 26, 400), 0) + rng.integers(0, 64, 400) / 64, 5.0),
    ],
)
def test_the_inlined_functions_are_accurate(name, exact, points, ulps):
    from scipy import special

    from whyloss.codegen.runtime.compiled import scalars

    inlined = getattr(scalars, f"_{name}_scalar")
    compiled = numba.njit(lambda x: inlined(x))
    with mp.workdps(40):
        errors = [abs(compiled(x) - (true := exact(x))) / np.spacing(abs(float(true))) for x in points]
    assert max(errors) <= ulps
    with np.errstate(all="ignore"):
        edges = [np.nan, np.inf, -np.inf, 0.0, -1.0, -2.0, 710.0, -746.0, 1e308, -1e308]
        wanted = getattr(np, name, special.erfc)(edges)
    np.testing.assert_allclose([compiled(x) for x in edges], wanted, rtol=1e-15)


@pytest.mark.parametrize("rows", [0, 1, 513, 40_001])
def test_tiles_and_threads_cover_every_row_once(rows):
    params, X, Z, y, t = data(rows)
    assert_same("value_and_gradient", params, X, Z, y, t)
    assert_same("value_and_gradient", params, X, Z, y, t, weights=rng.integers(0, 3, rows))
    assert_same("nll_derivatives", y, X[:, 0].copy(), Z[:, 0].copy(), 0.5, t)


def test_any_layout_of_the_designs():
    params, X, Z, y, t = data(5_000)
    wide, tall = np.hstack([Z, Z]), np.asfortranarray(np.vstack([X, X]))
    assert modules()[0]._fused_term(1, params, tall[:5_000], wide[:, :2], y, t, None)
    for designs in [(tall[:5_000], wide[:, :2]), (X[::-1], Z), (X, wide[:, ::2]), (X.astype(np.float32), Z.tolist())]:
        assert_same("value_and_gradient", params, *designs, y, t)


@pytest.mark.parametrize(("position", "value"), [(1, np.nan), (2, np.inf), (3, 0.5), (3, -1.0), (4, -1.0), (4, np.nan)])
def test_bad_input_gets_numpys_error(position, value):
    arguments = data(40_001)
    arguments[position][39_000] = value
    _, X, Z, y, t = arguments
    for function, passed in (("objective", arguments), ("nll_derivatives", (y, X[:, 0], Z[:, 0], 0.5, t))):
        messages = []
        for module in modules():
            with pytest.raises(ValueError, match="39000") as caught:
                getattr(module, function)(*passed)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


def test_the_unchecked_term_never_reads_out_of_bounds():
    params, X, Z, y, t = data(50)
    for arguments in [(params[:5], X, Z, y, t), (params, X[:9], Z, y, t), (params, X, Z, y, t[:9])]:
        with pytest.raises(ValueError):
            modules()[0].data_term(1, *arguments)


def test_sums_do_not_depend_on_the_threads(monkeypatch):
    arguments = data(100_000)
    with ThreadPoolExecutor(3) as pool:
        values = set(pool.map(lambda _: modules()[0].objective(*arguments), range(6)))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert values == {modules()[0].objective(*arguments)}


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_another_process_compiles_nothing_and_may_fork():
    module, arguments = modules()[0], data(40_001)
    script = """
import os, pickle, sys
module, arguments, value = pickle.load(sys.stdin.buffer)
assert module.objective(*arguments) == value
assert module._fused_loop.stats.cache_hits and not module._fused_loop.stats.cache_misses
if not (child := os.fork()):
    os._exit(int(module.objective(*arguments) != value))
sys.exit(os.waitpid(child, 0)[1] != 0)
"""
    sent = pickle.dumps((module, arguments, module.objective(*arguments)))
    subprocess.run([sys.executable, "-c", script], input=sent, check=True, timeout=100)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_cache_is_private_and_never_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    load = loading.load_module.__wrapped__
    path = tmp_path / "whyloss" / os.path.basename(load("value = 1\n", "numba").__file__)
    assert path.parent.stat().st_mode & 0o777 == 0o700
    path.write_text("value = 2\n")
    assert load("value = 1\n", "numba").value == 1 and path.read_text() == "value = 1\n"
    path.parent.chmod(0o777)
    assert not hasattr(load("value = 1\n", "numba"), "__file__")


def test_the_text_also_runs_with_no_file():
    namespace = {}
    exec(Model.load("lad").source("numba"), namespace)
    assert namespace["nll_derivatives"]([0, 0], [7, 0], 1)[0].tolist() == [1.0, 0.0]


@pytest.mark.slow
def test_a_saved_module_may_be_imported_under_several_names(tmp_path):
    (tmp_path / "derived").mkdir()
    (tmp_path / "derived" / "loss.py").write_text(Model.load("lad").source("numba"), encoding="utf-8")
    for folder, statement in ((tmp_path / "derived", "import loss"), (tmp_path, "from derived import loss")):
        script = f"{statement}; assert loss.nll_derivatives([0, 0], [7, 0], 1)[0].tolist() == [1, 0]"
        subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, timeout=100)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
    assert not runpy.run_path(str(tmp_path / "derived" / "loss.py"))["_CACHED"]  # its name cannot be imported
