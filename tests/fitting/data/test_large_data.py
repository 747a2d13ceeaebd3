import sys
import threading
import tracemalloc

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from whyloss import Model, WhylossError
from whyloss.fitting.analysis import kernels


def counts(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, random.poisson(np.exp(0.5 + 0.3 * X[:, 0]))


@pytest.mark.parametrize("name, by_columns", [("poisson", False), ("poisson", True), ("least_squares", False)])
def test_the_design_is_not_copied(name, by_columns):
    model, (X, y) = Model.load(name), counts(400_000, 20)
    table = {f"column {at}": X[:, at] for at in range(20)} if by_columns else {"x": X}
    model.fit({key: values[:100] for key, values in (table | {"y": y}).items()})
    tracemalloc.start()
    assert model.fit(table | {"y": y}).stderr["w"].min() > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes


def test_a_fits_threads_end_with_it_and_change_no_estimate():
    model, (X, y) = Model.load("poisson"), counts(120_000, 10)
    before, names = set(threading.enumerate()), set()
    with threadpool_limits(2):
        shared = model.fit({"x": X, "y": y})
        shared._found.problem.data.total(lambda block: [names.add(threading.current_thread().name) or 0])
    assert any(name.startswith("whyloss") for name in names) and set(threading.enumerate()) <= before
    with threadpool_limits(1):
        assert shared.estimates["w"] == pytest.approx(model.fit({"x": X, "y": y}).estimates["w"], abs=1e-9)


@pytest.mark.slow
def test_only_the_size_of_a_fit_decides_whether_it_uses_numba(monkeypatch):
    pytest.importorskip("numba")
    model, (X, y) = Model.load("poisson"), counts(2000, 3)
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 12_000)
    before, after = (model.fit({"x": X, "y": y}) for _ in range(2))
    assert after._found.problem.chain.kernels is before._found.problem.chain.kernels is model.compile()
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 8000)
    compiled = model.fit({"x": X, "y": y})
    assert compiled._found.problem.chain.kernels is model.compile("numba")
    assert compiled.estimates["w"] == pytest.approx(before.estimates["w"], abs=1e-12)


@pytest.mark.parametrize("error", ["ImportError", "OSError"])
def test_a_numba_that_will_not_import_is_passed_over(monkeypatch, tmp_path, error):
    (tmp_path / "numba.py").write_text(f"raise {error}('built for another numpy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 1)
    model, (X, y) = Model.load("poisson"), counts(2000, 3)
    assert model.fit({"x": X, "y": y})._found.problem.chain.kernels is model.compile()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(processes=True, **options) as workers, distributed.Client(workers) as client:
        yield client


@pytest.mark.slow
def test_dask_arrays_and_frames_on_two_worker_processes(cluster):
    array, frames, pandas = map(pytest.importorskip, ("dask.array", "dask.dataframe", "pandas"))
    X, y = counts(6000, 3)
    model, table = Model.load("negative_binomial"), {"x": X, "y": y * (1 + (X[:, 1] > 1))}
    local = model.fit(table)
    spread = model.fit({"x": array.from_array(X, chunks=(2500, 2)), "y": array.from_array(table["y"], chunks=1000)})
    assert spread.estimates["w"] == pytest.approx(local.estimates["w"], abs=1e-7)
    assert spread.covariance == pytest.approx(local.covariance, rel=1e-5)
    assert spread.log_likelihood == pytest.approx(local.log_likelihood, rel=1e-12)

    # Each partition lacks some level, and one value is missing.
    frame = pandas.DataFrame({"y": y, "a": X[:, 0], "g": np.repeat(["c", "a", "b"], 2000), "n": 1 + y % 2})
    frame.loc[4001, "a"] = np.nan
    parts, model = frames.from_pandas(frame, npartitions=3), Model.load("lasso")
    options = {"weights": "n", "lam": 50, "drop_missing": True}
    local, spread = model.fit(frame, **options), model.fit(parts, **options)
    assert spread.names == local.names and spread.dropped == 1
    assert spread.estimates["w"] == pytest.approx(local.estimates["w"], abs=1e-10)
    with pytest.raises(WhylossError, match="`a`, row 2 of partition 3, has a missing value"):
        model.fit(parts, lam=50)
    with pytest.raises(WhylossError, match="needs a smooth one"):
        Model.load("lad").fit(parts, drop_missing=True)
