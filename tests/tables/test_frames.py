"""Every container of one table gives the same fit, and gains no column."""

import io

import numpy as np
import pytest

from whyloss import Model, WhylossError

pd, pa, pl = map(pytest.importorskip, ("pandas", "pyarrow", "polars"))
OLS, ORDER = Model.load("least_squares"), ["lo", "mid", "hi"]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(1, 2, 60), "g": pd.Categorical(np.repeat(ORDER, 20), [*ORDER, "unused"])})
    return table.assign(y=5 + 2 * table.a + table.g.cat.codes + rng.normal(size=60), n=rng.integers(1, 4, 60))


def assert_same(got, wanted):
    assert (got.names, got.dropped) == (wanted.names, wanted.dropped)
    assert got.estimates["w"] == pytest.approx(wanted.estimates["w"], abs=1e-7)


def arrow(frame):
    return pa.Table.from_pandas(frame)


CONTAINERS = {
    "Arrow table": arrow,
    "record batch": pa.RecordBatch.from_pandas,
    "stream of batches": lambda frame: arrow(frame).to_reader(7),
    "Arrow arrays": lambda frame: {name: pa.array(frame[name]) for name in frame},
    "Arrow inside pandas": lambda frame: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas arrays": lambda frame: {name: frame[name].array for name in frame},
    "Parquet": lambda frame: io.BytesIO(frame.to_parquet(row_group_size=25)),
    "Polars": lambda frame: pl.from_pandas(frame).cast({"g": pl.String}).cast({"g": pl.Enum(ORDER)}).lazy(),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("index", [["id"], ["id", None]])
def test_nulls_levels_and_indexes(frame, container, index):
    frame.loc[[0, 30], "g"] = frame.loc[41, "a"] = None
    frame = frame.set_index([np.arange(60) ** 2] * len(index)).rename_axis(index)
    assert_same(OLS.fit(CONTAINERS[container](frame), drop_missing=True), OLS.fit(frame, drop_missing=True))
    with pytest.raises(WhylossError, match="`g`, row 1, has a missing value"):
        OLS.fit(CONTAINERS[container](frame), {"x": "g"})


def test_a_saved_index_is_used_only_when_it_is_named(frame, tmp_path):
    frame.set_index("a").to_parquet(tmp_path / "data.parquet")
    assert_same(OLS.fit(tmp_path / "data.parquet", {"x": ["a"]}), OLS.fit(frame, {"x": ["a"]}))
    assert_same(OLS.fit(io.StringIO(frame.to_csv(index_label="rownames")), categorical={"g": ORDER}), OLS.fit(frame))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_vectors_in_cells_are_a_matrix_and_records_are_refused(frame, container):
    X, y = frame[["a", "n"]].to_numpy(), frame.y.tolist()
    assert_same(OLS.fit(container({"x": X.tolist(), "y": y})), OLS.fit({"x": X, "y": y}))
    with pytest.raises(WhylossError, match="several values each|holds text"):
        OLS.fit(container({"x": [{"a": ORDER[at % 2], "b": at} for at in range(60)], "y": y}))


@pytest.mark.parametrize("copy", [pd.Series, pd.DataFrame, np.array, list, pa.array, pl.Series])
def test_a_bound_copy_of_a_column_is_no_predictor(frame, copy):
    frame = frame.rename(columns={"y": "price"})
    wanted = OLS.fit(frame, {"y": "price"}, weights="n")
    assert_same(OLS.fit(frame, {"y": copy(frame.price)}, weights=copy(frame.n)), wanted)


def test_values_computed_from_a_column(frame):
    assert_same(OLS.fit(frame, {"y": np.log(frame.y)}), OLS.fit(frame.assign(y=np.log(frame.y))))
    for options in ({"weights": 1 / frame.a}, {"bind": {"y": frame.y.shift(-1)}, "drop_missing": True}):
        with pytest.raises(WhylossError, match="computed from column"):
            OLS.fit(frame, **options)
    assert OLS.fit(frame, {"x": ["a"]}, weights=1 / frame.a).names[1] == "w[a]"
    assert "w[one]" in OLS.fit(frame[["y", "a"]].assign(one=1), weights=np.ones(60), intercept=False).names


def test_series_with_other_indexes_are_refused(frame):
    shuffled = frame.sort_values("a")
    for table, bind in [
        (shuffled, {"y": frame.y, "x": ["a"]}),
        (shuffled, {"x": frame[["a", "n"]]}),
        ({"y": frame.y, "a": shuffled.a}, {}),
    ]:
        with pytest.raises(WhylossError, match="different indexes"):
            OLS.fit(table, bind)
    assert_same(OLS.fit(shuffled, {"y": frame.y.reindex(shuffled.index)}), OLS.fit(frame))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical(ORDER, ORDER),
        pd.Categorical(ORDER, ORDER, ordered=True),
        pd.Categorical([30, 10, 20], [30, 10, 20]),
        ["Y", "N", "N"],
        ["yes", "no", "maybe"],
        ["F", "T", "M"],
        [True, False, True],
    ],
    ids=str,
)
def test_partitions_and_new_rows_need_not_hold_every_level(frame, labels):
    frames = pytest.importorskip("dask.dataframe")
    frame["g"] = pd.Series(labels).repeat(20).array
    whole = OLS.fit(frame)
    assert_same(OLS.fit(frames.from_pandas(frame, npartitions=4)), whole)
    assert whole.predict(frame[:5]) == pytest.approx(whole.predict(frame)[:5])


def test_partitions_agree_on_the_response_the_weights_and_the_spelling(frame):
    frames = pytest.importorskip("dask.dataframe")
    frame = frame.assign(y=np.where(frame.y > 9, "Y", "N"), n=np.repeat(["T", "F", "T"], [45, 5, 10]))
    frame, model = frame.sort_values("y", ignore_index=True), Model.load("logistic")
    assert_same(model.fit(frames.from_pandas(frame, npartitions=5), weights="n"), model.fit(frame, weights="n"))
    with pytest.raises(WhylossError, match="only in case"):
        model.fit(frames.from_pandas(frame.assign(g=np.repeat(["north", "North"], 30)), npartitions=2))


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_categories_that_are_numbers_stay_categories(frame):
    frame["g"] = pd.Categorical(np.repeat([30, 10, 20], 20))
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    assert_same(OLS.fit(io.BytesIO(frame.to_parquet())), OLS.fit(frame))
    assert_same(OLS.fit({name: parts[name] for name in frame}), OLS.fit(frame))
